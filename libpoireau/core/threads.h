// The sampled threads that are neither joined nor detached, and so keep their stacks.
//
// A new thread records itself. Its creator cannot: by the time that pthread_create returns, the
// thread may have freed the variable that holds its id.
#pragma once

#include "../base/base.h"

#include <pthread.h>

// NULL if it is not sampled. Otherwise start the thread with threads_start and this argument, or
// give it to threads_abandon.
struct launch *threads_prepare(size_t stack_size, void *(*routine)(void *), void *argument);
void *threads_start(void *launch);
void threads_abandon(struct launch *launch);

// `last_serial` was read before the join, after which a new thread may get the same id.
uint64_t threads_last_serial(void);
void threads_joined(pthread_t thread, uint64_t last_serial);

// Before the call, while the id can be no other thread's.
void threads_detaching(pthread_t thread);
