// Exports what a later CPython would, with one frame, and with offsets that no release has had.
// SHIFT words are added in the middle of _Py_DebugOffsets, which is otherwise shaped as in 3.15.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifndef SHIFT
#define SHIFT 0
#endif

const unsigned long Py_Version = 0x031400f0;
uint64_t PyCode_Type[64] = {[4] = 224}, PyUnicode_Type[64];
uint64_t _PyRuntime[128] = {
    0x7970677562656478,
    0x031400f0,
    [26] = 72,
    [30] = 200,
    [40 + SHIFT] = 8,
    0,
    56,
    80,
    75,
    [48 + SHIFT] = 120,
    128,
    136,
    144,
    76,
    [56 + SHIFT] = 224,
    [58 + SHIFT] = 16,
    8,
};
static uint64_t thread[64];
void *volatile kept;

const char *Py_GetVersion(void) { return "3.20.0"; }
int Py_IsFinalizing(void) { return 0; }
void *PyGILState_GetThisThreadState(void) { return thread; }

static uint64_t string(uint64_t *room, const char *text) {
    room[1] = (uint64_t)PyUnicode_Type, room[2] = strlen(text), room[4] = 0x64;
    strcpy((char *)&room[5], text);
    return (uint64_t)room;
}

void _PyEval_EvalFrameDefault(void) {
    static uint64_t file[8], name[8], code[32], frame[16], lines[5] = {[2] = 2, [4] = 0x04e8};
    uint64_t entry[16] = {[9] = 3 << 24};
    code[1] = (uint64_t)PyCode_Type, code[9] = 40UL << 32, code[18] = (uint64_t)lines;
    code[15] = string(file, "later.py"), code[17] = string(name, "keep");
    frame[0] = (uint64_t)code, frame[1] = (uint64_t)entry, frame[7] = (uint64_t)&code[28];
    thread[25] = pthread_self(), thread[9] = (uint64_t)frame;
    kept = malloc(1000000);
    thread[9] = 0;
}

int main(void) { _PyEval_EvalFrameDefault(); }
