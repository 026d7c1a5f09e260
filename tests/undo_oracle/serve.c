/* A server on loopback that runs a line of bash for each client, as tmux does.
   It prints its port, and ends when its input is closed. */

#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void serve(FILE *client) {
    char line[4096];
    if (fgets(line, sizeof line, client) != NULL && fork() == 0) {
        execlp("bash", "bash", "-c", line, (char *)NULL);
        _exit(127);
    }
    wait(NULL);
    fclose(client);
}

int main(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, length) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &length) != 0) {
        perror("serve");
        return 1;
    }
    dprintf(STDOUT_FILENO, "%d\nready\n", ntohs(address.sin_port));
    struct pollfd inputs[] = {{listener, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    while (poll(inputs, 2, -1) > 0 && inputs[1].revents == 0) {
        serve(fdopen(accept(listener, NULL, NULL), "r"));
    }
    return 0;
}
