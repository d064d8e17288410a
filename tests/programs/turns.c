// Four threads take turns to use 16 MB and pin it in their arena. Each then idles, or ends.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { BLOCKS = 4000 };
static sem_t done;
static void *volatile blocks[BLOCKS + 1];

static void *take_turn(void *idles) {
    for (int i = 0; i <= BLOCKS; i++)
        blocks[i] = malloc(4000);
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    sem_post(&done);
    if (idles)
        pause();
    return NULL;
}

int main(int count, char **words) {
    void *idles = words[1][0] == 'i' ? words : NULL;
    sem_init(&done, 0, 0);
    free(blocks[0] = malloc(1));
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, take_turn, idles);
        sem_wait(&done);
        if (!idles)
            pthread_join(thread, NULL);
    }
}
