# The glob matcher alone, for the test that compares it with the server's KEYS.
TOOLS += $(BUILD)/glob.so

$(BUILD)/glob.so: user/base/glob.c user/base/util.c user/base/glob.h
	@echo "  LINK  $@"
	@mkdir -p $(@D)
	$(Q)$(CC) $(USER_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $(filter %.c,$^)
