# page.c embeds these, which the compiler's own dependency lists do not show.
$(BUILD)/user/report/page.o $(BUILD)/san/user/report/page.o: $(wildcard user/report/page/*)
