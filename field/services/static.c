// Prints its port, and answers each byte with one. The leak takes the blocks that churn has freed.
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEMPORARIES = 12, SIZE = 4096 };

void *volatile sink;

static void churn(void) {
    void *blocks[TEMPORARIES];
    for (int i = 0; i < TEMPORARIES; i++)
        sink = blocks[i] = memset(malloc(SIZE), 1, SIZE);
    for (int i = 0; i < TEMPORARIES; i++)
        free(blocks[i]);
}

static void lose(void) { sink = memset(malloc(SIZE), 1, SIZE); }

int main(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, length) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &length))
        return 1;
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    int client = accept(listener, NULL, NULL);
    for (char request; read(client, &request, 1) == 1 && write(client, &request, 1) == 1;)
        churn(), lose();
}
