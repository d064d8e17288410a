#include "canary.h"

// An attempt in a full heap costs the program a full collection.
#define REST_AFTER_FAILURE (60 * SECOND)

static void *canary; // a weak reference
static uint64_t rested;

// final class PoireauCanary {}
static const char class_file[] = "\xca\xfe\xba\xbe\0\0\0\x34" // for Java 8
                                 "\0\5"                       // four constants follow
                                 "\1\0\x0dPoireauCanary\7\0\1"
                                 "\1\0\x10java/lang/Object\7\0\3"
                                 "\0\x30\0\2\0\4"    // its flags, itself and its superclass
                                 "\0\0\0\0\0\0\0\0"; // no interface, field, method or attribute

static void *create(struct interface *jni) {
    void *kind = find_class(jni, "java/security/SecureClassLoader");
    void *constructor =
        kind ? find_method(jni, GET_METHOD_ID, kind, "<init>", "(Ljava/lang/ClassLoader;)V") : NULL;
    void *loader = constructor ? FUNCTION(void *, jni, NEW_OBJECT, void *, void *,
                                          ...)(jni, kind, constructor, NULL)
                               : NULL;
    if (!loader || !FUNCTION(void *, jni, DEFINE_CLASS, const char *, void *, const char *,
                             int32_t)(jni, NULL, loader, class_file, sizeof class_file - 1))
        return NULL;
    return weak_create(jni, loader);
}

void canary_renew(struct interface *jni) {
    if (canary || time_now() < rested || !begin_locals(jni, 8))
        return;
    canary = create(jni);
    end_locals(jni);
    if (!canary)
        rested = time_now() + REST_AFTER_FAILURE;
}

bool canary_has_died(struct interface *jni) {
    if (!canary || !weak_is_dead(jni, canary))
        return false;
    weak_destroy(jni, canary);
    canary = NULL;
    return true;
}
