// The sampled threads that are neither joined nor detached, and so keep their stacks.
//
// A new thread enters itself in the ledger. Its creator cannot: by the time that pthread_create
// returns, the thread may have freed the variable that holds its id.
#pragma once

#include "holding.h"

#include <pthread.h>

// NULL if it is not sampled. Otherwise start the thread with threads_start and this record, or give
// the record to threads_abandon.
struct holding *threads_prepare(size_t stack_size, void *(*routine)(void *), void *argument);
void *threads_start(void *record);
void threads_abandon(struct holding *record);

void threads_joined(pthread_t thread);

// Before the call, while the id can be no other thread's.
void threads_detaching(pthread_t thread);
