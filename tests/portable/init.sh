#!/bin/sh
# The first process of the guest that boot.sh starts.
set -eu
trap '/busybox reboot -f' EXIT

share() {
    /busybox mkdir -p "$2"
    /busybox mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000$3" "$1" "$2"
}

for module in /modules/*.ko; do
    /busybox insmod "$module"
done
share root /root ,ro,cache=loose
/busybox mount -t proc proc /root/proc
/busybox mount -t sysfs sysfs /root/sys
/busybox mount -t devtmpfs dev /root/dev
/busybox mount -t tmpfs run /root/run
/busybox mount -t tmpfs tmp /root/tmp
share checkout /root/run/checkout ,ro,cache=loose
share out /out ""
/busybox ip link set lo up
/busybox uname -srvm

set --
while IFS= read -r word; do
    set -- "$@" "$word"
done </command
status=0
/busybox chroot /root /usr/bin/env -C /run/checkout PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@" \
    </root/dev/null || status=$?
echo $status >/out/status
/busybox sync
