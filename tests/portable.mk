# Another kernel and another architecture. What is fetched is kept outside the checkout.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keyheat

.PHONY: test-kernel arm64 test-arm64

UNPACK    = $(Q)sh tests/portable/unpack.sh
# Only the kernel's own files are wanted; the second package keeps apt from choosing a larger one.
kernel_of = $(UNPACK) $(CACHE)/kernel-$(1) $(1) linux-image-$(1) tiny-initramfs busybox-static
GUEST_E2E = $(call need,$(if $(ONLY),$(E2E),tests/e2e/test_portable.py))
boot      = $(Q)sh tests/portable/boot.sh $(1) $(CACHE)/kernel-$(1) $(2) PYTHONPATH=tests \
                KEYHEAT_BUILD=$(3) $(PYTHON) -B -m pytest -v --color=no $(GUEST_E2E) $(PYTEST_ARGS)

test-kernel: deps-test
	$(INSTALL_DEPS) qemu-system-x86 cpio kmod
	$(Q)$(MAKE) $(THEN_MAKE) tools
	$(call kernel_of,amd64)
	$(call boot,amd64,/,$(BUILD))

# The cross compiler would prefer its own C library, of another revision, to the root's.
ARM64_ROOT = $(CACHE)/root-arm64
ARM64_LIB  = $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu
ARM64_CC   = aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT) -B$(ARM64_LIB) \
             -isystem $(ARM64_ROOT)/usr/include/aarch64-linux-gnu -isystem $(ARM64_ROOT)/usr/include
ARM64_MAKE = $(Q)PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
             PKG_CONFIG_LIBDIR=$(ARM64_LIB)/pkgconfig:$(ARM64_ROOT)/usr/share/pkgconfig \
             CPATH=$(ARM64_ROOT)/usr/include/aarch64-linux-gnu \
             $(MAKE) $(THEN_MAKE) BUILD=$(BUILD)/arm64 CC='$(ARM64_CC)'

# Builds $(BUILD)/arm64/keyheat. The root also holds what test-arm64 runs.
arm64:
	$(INSTALL_DEPS) gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	$(UNPACK) $(ARM64_ROOT) arm64 $(filter %-dev,$(BUILD_DEPS)) $(DEMO_DEPS) base-files coreutils \
	    dash util-linux python3-pytest python3-redis
	+$(ARM64_MAKE) all

test-arm64: arm64
	$(INSTALL_DEPS) qemu-system-arm cpio kmod
	+$(ARM64_MAKE) $(BUILD)/arm64/load
	$(call kernel_of,arm64)
	$(call boot,arm64,$(ARM64_ROOT),$(BUILD)/arm64)
