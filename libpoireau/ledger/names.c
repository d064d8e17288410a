#include "names.h"

#include <string.h>

static void publish(struct records *records, struct record *record, uint64_t key) {
    struct ledger_name *name = records_content(records, record);
    name->generation = record->generation;
    STORE(&name->tag, LEDGER_TAG(record->kind) | record->link.index, RELEASE); // for the analyzer
    records_publish(records, record, key);
}

struct record *names_hold_module(struct records *records, const struct module *module) {
    uint64_t key = module->key | 2;
    struct record *record = records_find(records, key);
    if (record)
        return record;
    const char *directory = modules_directory(module);
    const char *name = modules_name(module);
    size_t directory_length = strlen(directory);
    size_t name_start = directory_length ? directory_length + 1 : 0;
    size_t name_length = strlen(name);
    record = records_create(records, LEDGER_MODULE,
                            sizeof(struct ledger_module) + name_start + name_length);
    if (!record)
        return NULL;
    struct ledger_module *content = records_content(records, record);
    content->load_address = module->load_address;
    content->build_id_length = module->build_id_length;
    if (module->build_id)
        memcpy(content->build_id, module->build_id, module->build_id_length);
    content->path_length = (uint32_t)(name_start + name_length);
    memset(content->path, '/', name_start);
    memcpy(content->path, directory, directory_length);
    memcpy(content->path + name_start, name, name_length);
    publish(records, record, key);
    return record;
}

struct record *names_hold_function(struct records *records, const struct language_frame *frame,
                                   uint64_t key) {
    struct record *record = records_find(records, key | 2);
    if (record)
        return record;
    size_t name_length = runtimes_encode(frame->function, NULL);
    size_t file_length = runtimes_encode(frame->file, NULL);
    record = records_create(records, LEDGER_FUNCTION,
                            sizeof(struct ledger_function) + name_length + file_length);
    if (!record)
        return NULL;
    struct ledger_function *content = records_content(records, record);
    content->language = frame->language;
    content->name_length = (uint16_t)runtimes_encode(frame->function, content->text);
    content->file_length = (uint16_t)runtimes_encode(frame->file, content->text + name_length);
    publish(records, record, key | 2);
    return record;
}

struct record *names_in_frame(struct records *records, uint64_t frame) {
    uint64_t offset = (frame >> LEDGER_FRAME_BITS) * LEDGER_CELL;
    if (offset < LEDGER_RECORDS_OFFSET || offset >= LOAD(&records->store->used, RELAXED))
        return NULL;
    const struct ledger_name *name = store_at(records->store, (uint32_t)offset);
    struct record *record = records_at(records, (uint32_t)LOAD(&name->tag, RELAXED));
    bool is_name = record && record->offset == offset && record->kind != LEDGER_STACK;
    return is_name && LOAD(&record->references, RELAXED) >= 2 ? record : NULL;
}
