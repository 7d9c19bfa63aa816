.PHONY: demo

demo: deps-demo
	$(Q)$(MAKE) $(THEN_MAKE) all
	$(Q)$(AS_ROOT) $(BUILD)/keyheat demo -o $(BUILD)/demo.html $(DEMO_ARGS)
