#!/bin/sh
# Usage: commands.sh KEYHEAT <PAGE.scd
# Copies the page, with each command's own help in place of @COMMANDS@, and the settings' in place
# of @SETTINGS@.
set -eu
keyheat=$1

as_scdoc() {
    awk '
        { gsub(/[\\*_]/, "\\\\&"); gsub(/`/, "*"); sub(/^[-.|:#]/, "\\\\&") }
        /^Usage: / { print "*" substr($0, 8) "*"; starting = 1; next }
        starting && NF { print $0 "."; starting = 0; next }
        /^(Options|Settings):/ { listing = 1; next }
        /^Example:/ { listing = 0; example = 1; print "Example:\n"; next }
        example { sub(/^ +/, ""); print "\t" $0 "\n"; next }
        listing && /--help/ { next }
        listing && NF {
            sub(/^ +/, "")
            match($0, /  +/)
            print "*" substr($0, 1, RSTART - 1) "*\n\t" substr($0, RSTART + RLENGTH) "\n"
            next
        }
        { print }'
}

while IFS= read -r line; do
    case $line in
    @COMMANDS@)
        commands=$("$keyheat" --help | sed -n '/^Commands:/,/^$/ s/^  \([^ ]*\).*/\1/p')
        [ -n "$commands" ]
        for command in $commands; do
            printf '## %s\n\n' "$command"
            "$keyheat" "$command" --help |
                sed '/^Settings:/,/^$/ c\  --SETTING VALUE  any setting of keyheat.conf(5)\n' |
                as_scdoc
        done
        ;;
    @SETTINGS@)
        "$keyheat" attach --help | sed -n '/^Settings:/,/^$/ { s/ --/ /; p; }' | as_scdoc
        ;;
    *) printf '%s\n' "$line" ;;
    esac
done
