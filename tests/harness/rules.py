"""A rule's figures, as keyheat reports them and as the server has them."""
from .process import wait_until

SUM_SIZES = """
local bytes = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
    bytes = bytes + (redis.call('MEMORY', 'USAGE', key) or 0)
end
return bytes
"""


def holds(server, glob, db=0):
    """The bytes of the matching keys, at one moment."""
    with server.connect(db) as client:
        return client.eval(SUM_SIZES, 0, glob)


def rule(status, label):
    """The fields of the rule with this name, or of "unmatched", without their prefix."""
    prefix = next((field[:-len("name")] for field, value in status.items()
                   if field.startswith("rule_") and field.endswith("_name") and value == label),
                  label + "_")
    return {field[len(prefix):]: value for field, value in status.items()
            if field.startswith(prefix)}


def wait_true_figures(keyheat, label, server, glob, written):
    """
    Waits until a rule accounts for all `written` keys of `glob`, as held or evicted. Eviction may
    still be under way, so the server is asked anew each time. Returns its fields and true size.
    """
    def agreed():
        names, fields, size = server.keys(glob), rule(keyheat.status(), label), holds(server, glob)
        counts = fields.get("keys"), fields["evicted_keys"]
        return (counts == (len(names), written - len(names)) and server.keys(glob) == names
                and (fields, size))

    return wait_until(agreed, f"{label} to account for the keys that match {glob}")


def wait_rule(keyheat, label, timeout=20, **wanted):
    """Returns the rule's fields once it has been counted and has the wanted ones."""
    def met(status):
        fields = rule(status, label)
        return "keys" in fields and wanted.items() <= fields.items()

    return rule(keyheat.wait_status(met, f"{label} to show {wanted}", timeout), label)
