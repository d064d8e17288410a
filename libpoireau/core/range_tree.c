#include "range_tree.h"

// No node has a higher priority than its parent.
static uint64_t priority(const struct range_node *node) {
    return hash_step(hash_step(0, node->start), 0);
}

void range_tree_insert(struct range_node **root, struct range_node *node) {
    while (*root && priority(*root) > priority(node))
        root = node->start < (*root)->start ? &(*root)->below : &(*root)->above;
    // Split the subtree that it replaces into its two children.
    struct range_node **below = &node->below, **above = &node->above;
    for (struct range_node *rest = *root; rest;)
        if (rest->start < node->start) {
            *below = rest;
            rest = *(below = &rest->above);
        } else {
            *above = rest;
            rest = *(above = &rest->below);
        }
    *below = *above = NULL;
    *root = node;
}

void range_tree_remove(struct range_node **root, struct range_node *node) {
    while (*root != node)
        root = node->start < (*root)->start ? &(*root)->below : &(*root)->above;
    // Merge its two children.
    struct range_node *below = node->below, *above = node->above;
    while (below && above)
        if (priority(below) > priority(above)) {
            *root = below;
            below = *(root = &below->above);
        } else {
            *root = above;
            above = *(root = &above->below);
        }
    *root = below ? below : above;
}

struct range_node *range_tree_find(struct range_node *root, uintptr_t address) {
    struct range_node *found = NULL;
    for (; root; root = root->end > address ? root->below : root->above)
        if (root->end > address)
            found = root;
    return found;
}
