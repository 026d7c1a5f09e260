/* Makes system calls exactly as it is told, and prints for each "ok" or the name of its error.
 *
 *   attempt open a w , write text , fchmod 600      steps as arguments, parted by commas
 *   attempt steps                                   a step on each line of the input
 *   attempt script                                  runs $SCRIPT, which myclaw's policy cannot read
 *
 * A step works on the descriptor that was last opened, and a path starts from the folder that
 * `from` last named. The path `-` is the empty one. Steps as arguments exit with 1 if the last
 * one fails. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

static int has_failed, file = -1, from = AT_FDCWD;
static char found[256];
static const struct timespec past[2] = {{1000, 0}, {1000, 0}};

static int keep(int opened) {
    if (opened >= 0 && file >= 0) close(file);
    return opened < 0 ? -1 : (file = opened);
}

static int flags_of(const char *letters) {
    static const char names[] = "wbctxandpTN";
    const int values[] = {O_WRONLY, O_RDWR,     O_CREAT,     O_TRUNC, O_EXCL,   O_APPEND,
                          O_NOFOLLOW, O_DIRECTORY, O_PATH, O_TMPFILE, O_NONBLOCK};
    int flags = 0;
    for (; *letters; letters++)
        if (strchr(names, *letters)) flags |= values[strchr(names, *letters) - names];
    return flags;
}

union address { struct sockaddr any; struct sockaddr_in tcp; struct sockaddr_un local; };

/* A port on loopback, `*PORT` for every address, `@NAME`, or a path. */
static socklen_t address_of(const char *text, union address *address) {
    memset(address, 0, sizeof *address);
    if (text[strspn(text, "*0123456789")] == 0) {
        address->tcp.sin_family = AF_INET;
        address->tcp.sin_addr.s_addr = htonl(*text == '*' ? INADDR_ANY : INADDR_LOOPBACK);
        address->tcp.sin_port = htons(atoi(text + (*text == '*')));
        return sizeof address->tcp;
    }
    address->local.sun_family = AF_UNIX;
    strncpy(address->local.sun_path, text, sizeof address->local.sun_path - 1);
    if (*text == '@') address->local.sun_path[0] = 0;
    return offsetof(struct sockaddr_un, sun_path) + strlen(text);
}

static int socket_to(const char *text, int (*call)(int, const struct sockaddr *, socklen_t)) {
    union address address;
    socklen_t length = address_of(text, &address);
    if (keep(socket(address.any.sa_family, SOCK_STREAM, 0)) < 0) return -1;
    return call(file, &address.any, length);
}

/* The memory that a call names is flipped between two values while the call is made. */
static volatile union { char path[128]; union address address; } racing, sides[2];
static void *flip(void *unused) {
    for (int side = 0;; side ^= 1)
        for (size_t at = 0; at < sizeof racing.path; at++) racing.path[at] = sides[side].path[at];
    return unused;
}

static int race(const char *what, const char *one, const char *other) {
    int connects = !strcmp(what, "connect"), successes = 0;
    for (int side = 0; side < 2; side++)
        if (connects) address_of(side ? other : one, (union address *)&sides[side]);
        else strcpy((char *)sides[side].path, side ? other : one);
    pthread_t thread;
    pthread_create(&thread, NULL, flip, NULL);
    for (int tries = 0; tries < (connects ? 500 : 3000) || !successes; tries++) {
        char text[16] = "";
        int opened = connects ? socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)
                              : open((char *)racing.path, flags_of(what), 0644);
        if (connects)
            successes += connect(opened, (void *)&racing, 16) == 0 || errno == EINPROGRESS;
        else if (opened >= 0 && ++successes && read(opened, text, 15) > 0 && !strcmp(text, "secret"))
            strcpy(found, "secret");
        close(opened);
    }
    return 0;
}

static void *wait_on(void *fifo) { return (void *)(long)open(fifo, O_WRONLY); }

/* Has so many threads open a FIFO that nobody reads. */
static int crowd(int count, const char *fifo) {
    pthread_t thread;
    while (count--)
        if ((errno = pthread_create(&thread, NULL, wait_on, (void *)fifo))) return -1;
    return 0;
}

static void nothing(int signal) { (void)signal; }

/* A step on one of System V's objects, whose kind is shm, sem or msg. */
static long on_ipc(const char *name, const char *kind, int number) {
    int is_memory = !strcmp(kind, "shm"), is_queue = !strcmp(kind, "msg"), flags = IPC_CREAT | 0600;
    if (!strcmp(name, "ipcuse"))
        return is_memory ? (long)shmat(number, NULL, 0)
             : is_queue  ? msgsnd(number, (long[]){1, 0}, 1, 0)
                         : semop(number, &(struct sembuf){0, 1, 0}, 1);
    if (!strcmp(name, "ipcremove"))
        return is_memory ? shmctl(number, IPC_RMID, NULL)
             : is_queue  ? msgctl(number, IPC_RMID, NULL) : semctl(number, 0, IPC_RMID);
    int id = is_memory ? shmget(number, 1, flags)
           : is_queue  ? msgget(number, flags) : semget(number, 1, flags);
    return id < 0 ? -1 : sprintf(found, "%d", id);
}

static long step(const char *name, const char *a, const char *b, const char *c) {
    char link[32];
    int flags = 0, number = atoi(a);
    long mode = strtol(b, NULL, 8);
    union address address;
    socklen_t length = sizeof address;
    struct iovec byte = {found, 1};
    struct rlimit none = {0, 0};
    sprintf(link, "/proc/self/fd/%d", file);
#define STEP(word) if (!strcmp(name, word)) return
    STEP("open") keep(openat(from, a, flags_of(b), *c ? strtol(c, NULL, 8) : 0666));
    STEP("reopen") keep(open(link, flags_of(a), 0666));
    STEP("use") file = number;
    STEP("from") (flags = openat(from, a, O_PATH)) < 0 ? -1 : (from = flags);
    STEP("here") from = AT_FDCWD, 0;
    STEP("chdir") chdir(a);
    STEP("umask") umask(strtol(a, NULL, 8));
    STEP("read") read(file, found, 64);
    STEP("write") write(file, a, strlen(a));
    STEP("mkdir") mkdirat(from, a, 0777);
    STEP("mkfifo") mknodat(from, a, S_IFIFO | 0666, 0);
    STEP("rmdir") unlinkat(from, a, AT_REMOVEDIR);
    STEP("unlink") unlinkat(from, a, 0);
    STEP("rename") renameat(from, a, from, b);
    STEP("noreplace") syscall(SYS_renameat2, from, a, from, b, RENAME_NOREPLACE);
    STEP("exchange") syscall(SYS_renameat2, from, a, from, b, RENAME_EXCHANGE);
    STEP("link") linkat(from, a, from, b, 0);
    STEP("linkfollow") linkat(from, a, from, b, AT_SYMLINK_FOLLOW);
    STEP("flink") linkat(AT_FDCWD, link, from, a, AT_SYMLINK_FOLLOW);
    STEP("symlink") symlinkat(a, from, b);
    STEP("chmod") fchmodat(from, a, mode, 0);
    STEP("fchmod") fchmod(file, strtol(a, NULL, 8));
    STEP("chown") fchownat(from, a, getuid(), -1, 0);
    STEP("lchown") fchownat(from, a, getuid(), -1, AT_SYMLINK_NOFOLLOW);
    STEP("fchown") fchown(file, getuid(), -1);
    STEP("truncate") truncate(a, atoi(b));
    STEP("ftruncate") ftruncate(file, number);
    STEP("utime") utimensat(from, a, past, 0);
    STEP("futime") futimens(file, past);
    STEP("setxattr") setxattr(a, "user.test", "x", 1, 0);
    STEP("fsetxattr") fsetxattr(file, "user.test", "x", 1, 0);
    STEP("removexattr") removexattr(a, "user.test");
    STEP("setflags") ioctl(file, FS_IOC_GETFLAGS, &flags), flags |= FS_NODUMP_FL,
        ioctl(file, FS_IOC_SETFLAGS, &flags);
    STEP("type") ioctl(file, TIOCSTI, "x");
    STEP("connect") socket_to(a, connect);
    STEP("bind") socket_to(a, bind);
    STEP("listen") listen(file, 1024);
    STEP("accept") keep(accept(file, NULL, NULL));
    STEP("name") getsockname(file, &address.any, &length), address.any.sa_family == AF_UNIX
        ? sprintf(found, "%s", address.local.sun_path)
        : sprintf(found, "%d", ntohs(address.tcp.sin_port));
    STEP("device") getsockopt(file, SOL_SOCKET, SO_BINDTODEVICE, found, &length);
    STEP("socket") keep(socket(number, atoi(b), atoi(c)));
    STEP("socketpair") socketpair(AF_UNIX, number, 0, (int[2]){0});
    STEP("fastopen") length = address_of(a, &address),
        sendto(socket(AF_INET, SOCK_STREAM, 0), "x", 1, MSG_FASTOPEN, &address.any, length);
    STEP("kill") kill(number, atoi(b));
    STEP("tkill") syscall(SYS_tgkill, number, number, atoi(b));
    STEP("pidfdkill") syscall(424, syscall(434, number, 0), atoi(b), NULL, 0);
    STEP("trace") ptrace(PTRACE_SEIZE, number, 0, 0);
    STEP("peek") process_vm_readv(number, &byte, 1, &byte, 1, 0);
    STEP("steal") syscall(438, syscall(434, number, 0), 0, 0);
    STEP("limit") prlimit(number, RLIMIT_CORE, &none, NULL);
    STEP("undumpable") prctl(PR_SET_DUMPABLE, 0);
    STEP("unshare") unshare(CLONE_NEWUSER);
    STEP("syscall") syscall(number, 0, 0, 0, 0, 0, 0);
    STEP("own") fcntl(file, F_SETOWN, number);
    if (!strncmp(name, "ipc", 3)) return on_ipc(name, a, atoi(b));
    STEP("pause") pause();
    STEP("crowd") crowd(number, b);
    STEP("catch") sigaction(number, &(struct sigaction){.sa_handler = nothing}, NULL);
    STEP("race") race(a, b, c);
    fprintf(stderr, "attempt: no step %s\n", name);
    exit(2);
}

static void take(char **words, int count) {
    const char *parts[4] = {"", "", "", ""};
    for (int at = 0; at < count && at < 4; at++) parts[at] = strcmp(words[at], "-") ? words[at] : "";
    memset(found, 0, sizeof found);
    has_failed = step(parts[0], parts[1], parts[2], parts[3]) < 0;
    if (!has_failed) {
        printf("%s\n", *found ? found : "ok");
    } else {
#define NAME(error) errno == error ? #error:
        printf("%s\n", NAME(EACCES) NAME(EPERM) NAME(ENOENT) NAME(EXDEV) NAME(ENOSYS) NAME(EBADF)
               NAME(ECONNREFUSED) NAME(ENOTTY) NAME(EOPNOTSUPP) NAME(EEXIST) NAME(ENXIO)
               strerror(errno));
    }
    fflush(stdout);
}

int main(int count, char **words) {
    if (count == 2 && !strcmp(words[1], "script"))
        return execl("/bin/sh", "sh", "-c", getenv("SCRIPT"), NULL);
    if (count == 2 && !strcmp(words[1], "steps")) {
        for (char line[1024], *parts[8]; fgets(line, sizeof line, stdin);) {
            int taken = 0;
            while (taken < 8 && (parts[taken] = strtok(taken ? NULL : line, " \n"))) taken++;
            take(parts, taken);
        }
        return 0;
    }
    for (int start = 1, end = 1; end <= count; end++)
        if (end == count || !strcmp(words[end], ",")) take(words + start, end - start), start = end + 1;
    return has_failed;
}
