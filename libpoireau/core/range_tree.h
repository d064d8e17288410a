// Ranges that do not overlap, in order of address. It is a treap, so each call takes time in the
// logarithm of the present size. One thread at a time may use a tree.
#pragma once

#include "../base/base.h"

struct range_node {
    uintptr_t start, end;
    struct range_node *below, *above;
};

void range_tree_insert(struct range_node **root, struct range_node *node);
void range_tree_remove(struct range_node **root, struct range_node *node);

// The lowest range that ends after `address`, or NULL.
struct range_node *range_tree_find(struct range_node *root, uintptr_t address);
