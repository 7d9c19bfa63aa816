/* Draws a tenant's candidates for eviction from its roster. */
#pragma once

#include "evict/sifter.h"
#include "quota/books.h"

/* Offers about `draws` names to the book's pool, for the order that the book has. May wait. */
void draw_candidates(struct books *books, struct book *book, struct sifter *sifter, size_t draws,
                     bool flooding);
