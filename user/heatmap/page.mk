# page.c embeds these, which the compiler's own dependency lists do not show.
$(BUILD)/user/heatmap/page.o $(BUILD)/san/user/heatmap/page.o: $(wildcard user/heatmap/page/*)
