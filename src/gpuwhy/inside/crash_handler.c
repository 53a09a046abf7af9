/* Writes where a process crashed into the record, and then lets it die as it would have.

   gpuwhy.launch.crash_library compiles this, crash.py loads it, and gpuwhy.record.crash_files reads what it writes.
   It needs no header of Python's, so one build serves every interpreter.

   The looking is done by children that share the process's memory and nothing else. A stack may be smashed and a lock
   held, so a look can crash or hang: that costs only the child. Its descriptors and limits are its own as well. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#define ALL_STACKS (SIGRTMAX - 6) /* signals, as in crash.py */
#define OWN_STACK (SIGRTMAX - 7)
#define EMPTY_STACK "Stack (most recent call first):\n  <no Python frame>\n"
#define COUNT(array) (sizeof(array) / sizeof *(array))
enum { OUTPUT = 0, MOST_FILES = 16, MOST_BYTES = 256 << 10, MOST_FRAMES = 48, SECONDS_A_LOOK = 2 };
enum { NEAR_THE_STACK = 64 << 10 };

static const int CRASHES[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
static const struct sigaction DEFAULT = {.sa_handler = SIG_DFL};

/* Nothing large is on the stack, which may be the small one that another handler brought. */
static char folder[4096], path[4200], maps_line[4400], spare_stack[128 << 10];
static struct sigaction earlier[NSIG];
static void (*dump_python)(int);
static volatile pid_t crashed, described, loader_worker;
static struct { int signal; siginfo_t *info; ucontext_t *context; } crash;
static struct { uintptr_t address, stack; int interrupted; } frames[MOST_FRAMES];
static volatile size_t depth;

static void put(const char *text) { (void)!write(OUTPUT, text, strlen(text)); }

static const char *digits(uintptr_t number, unsigned base) {
    static char text[24];
    char *start = text + sizeof text - 1;
    do *--start = "0123456789abcdef"[number % base]; while (number /= base);
    return start;
}

static void field(const char *name, const char *value) { put(name), put("\t"), put(value), put("\n"); }

static int is_a_fault(void) { return crash.info && crash.info->si_code > 0; }

/* The native stack */

static _Unwind_Reason_Code keep_frame(struct _Unwind_Context *context, void *unused) {
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    /* Above the last frame that a signal interrupted are only handlers: this one, and any that passed it on. */
    if (interrupted) depth = 0;
    if (!address || depth == MOST_FRAMES) return _URC_END_OF_STACK;
    frames[depth].address = address - !interrupted; /* the call, not the instruction after it */
    frames[depth].stack = _Unwind_GetCFA(context);
    frames[depth++].interrupted = interrupted;
    return _URC_NO_REASON;
}

static void unwind(void) { _Unwind_Backtrace(keep_frame, NULL); }

/* From the library's full table of symbols, which has the functions that it does not export. */
static void put_function(const char *library, uintptr_t offset) {
    struct stat status;
    int file = open(library, O_RDONLY);
    char *image = file < 0 || fstat(file, &status) ? MAP_FAILED
                                                   : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image == MAP_FAILED) return;
    ElfW(Ehdr) *header = (void *)image;
    ElfW(Shdr) *sections = (void *)(image + header->e_shoff);
    for (ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB) continue;
        ElfW(Sym) *symbol = (void *)(image + table->sh_offset), *end = symbol + table->sh_size / sizeof *symbol;
        while (symbol < end && (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || offset - symbol->st_value >= symbol->st_size))
            symbol++;
        if (symbol < end) put(image + sections[table->sh_link].sh_offset + symbol->st_name);
    }
    munmap(image, status.st_size);
}

static const char *file_mapped_at(uintptr_t address) {
    int maps = open("/proc/self/maps", O_RDONLY);
    size_t held = 0;
    for (ssize_t got; (got = read(maps, maps_line + held, sizeof maps_line - held)) > 0;) {
        char *line = maps_line, *end, *rest;
        for (held += got; (end = memchr(line, '\n', maps_line + held - line)); line = end + 1) {
            *end = '\0';
            if (strtoul(line, &rest, 16) <= address && address < strtoul(rest + 1, NULL, 16))
                return close(maps), strchr(line, '/');
        }
        memmove(maps_line, line, held -= line - maps_line);
    }
    return close(maps), NULL;
}

static void put_frames(void) {
    for (size_t index = 0; frames[0].interrupted && index < depth; index++) {
        uintptr_t address = frames[index].address;
        Dl_info found = {0};
        if (!dladdr((void *)address, &found) || !found.dli_fname) found = (Dl_info){.dli_fname = ""};
        /* The loader has a library's name as it was asked for, which may be relative, and the program's as typed. */
        const char *library = found.dli_fname[0] == '/' ? found.dli_fname : file_mapped_at(address);
        int is_moved = found.dli_fbase && ((ElfW(Ehdr) *)found.dli_fbase)->e_type == ET_DYN;
        uintptr_t offset = address - (is_moved ? (uintptr_t)found.dli_fbase : 0);
        put("frame\t"), put(library ? library : ""), put("\t"), put(digits(offset, 16)), put("\t");
        if (found.dli_sname) put(found.dli_sname);
        else if (library && found.dli_fbase) put_function(library, offset);
        put("\n");
    }
}

/* The other looks */

static void put_heading(void) {
    field("signal", digits(crash.signal, 10));
    field("pid", digits(crashed, 10));
    if (loader_worker == crashed) field("loader", "1");
    if (crash.info && !is_a_fault() && crash.info->si_pid != crashed) field("sender", digits(crash.info->si_pid, 10));
    if (is_a_fault() && crash.info->si_code != SI_KERNEL && (crash.signal == SIGSEGV || crash.signal == SIGBUS)) {
        uintptr_t address = (uintptr_t)crash.info->si_addr;
        const char *file = crash.signal == SIGBUS ? file_mapped_at(address) : NULL;
        field("address", digits(address, 16));
        if (file) field("mapped", file);
        if (depth && address - (frames[0].stack - NEAR_THE_STACK) < 2 * NEAR_THE_STACK) field("overflow", "1");
    }
    if (getenv("RANK")) field("rank", getenv("RANK"));
}

/* The other threads run on, and a walk of their frames can fault. Only a native thread's crash is worth that. */
static void put_python(void) {
    put("\npython\n");
    if (!dump_python) return;
    off_t start = lseek(OUTPUT, 0, SEEK_END);
    dump_python(OWN_STACK);
    if (lseek(OUTPUT, 0, SEEK_END) - start < (off_t)sizeof EMPTY_STACK) dump_python(ALL_STACKS);
}

/* The first crashes keep their files. The last file is the latest crash's. */
static void claim_file(void) {
    for (unsigned number = 0; number < MOST_FILES; number++) {
        strcat(strcat(strcat(strcpy(path, folder), "/crash."), digits(number, 10)), ".txt");
        if (number == MOST_FILES - 1) unlink(path);
        if (open(path, O_WRONLY | O_CREAT | O_EXCL, 0600) >= 0) return;
    }
    path[0] = '\0';
}

static void give_up(int signal) { _exit(0); }

static void prepare_child(void) {
    static const struct sigaction leave = {.sa_handler = give_up};
    static sigset_t heard;
    struct rlimit bound = {MOST_BYTES, MOST_BYTES};
    sigemptyset(&heard);
    for (size_t index = 0; index <= COUNT(CRASHES); index++) {
        int signal = index < COUNT(CRASHES) ? CRASHES[index] : SIGALRM;
        sigaction(signal, &leave, NULL);
        sigaddset(&heard, signal);
    }
    sigprocmask(SIG_UNBLOCK, &heard, NULL);
    alarm(SECONDS_A_LOOK);
    setrlimit(RLIMIT_FSIZE, &bound);
    for (int descriptor = 0; descriptor < 3; descriptor++) close(descriptor); /* the job may have used up the rest */
    if (path[0]) (void)!open(path, O_WRONLY | O_APPEND);
}

static __attribute__((noinline)) void in_a_child(void (*look)(void)) {
    pid_t child = vfork();
    if (child == 0) prepare_child(), look(), _exit(0);
    if (child > 0) waitpid(child, NULL, 0);
}

static void unwind_from_the_caller_of_a_bad_pointer(void) {
#ifdef __x86_64__
    greg_t *registers = crash.context->uc_mcontext.gregs, target = registers[REG_RIP];
    if (crash.signal == SIGSEGV && target == (greg_t)crash.info->si_addr && target < 4096) {
        registers[REG_RIP] = *(greg_t *)registers[REG_RSP] - 1, registers[REG_RSP] += sizeof target;
        in_a_child(unwind);
        registers[REG_RIP] = target, registers[REG_RSP] -= sizeof target;
    }
#endif
}

static void describe(void) {
    static struct sigaction on_child;
    sigaction(SIGCHLD, &DEFAULT, &on_child); /* the job must not hear of these children */
    path[0] = '\0', depth = 0;
    in_a_child(claim_file);
    if (path[0]) {
        in_a_child(unwind);
        if (is_a_fault() && crash.info->si_code != SI_KERNEL) unwind_from_the_caller_of_a_bad_pointer();
        in_a_child(put_heading);
        in_a_child(put_frames);
        in_a_child(put_python);
    }
    sigaction(SIGCHLD, &DEFAULT, NULL); /* which discards one that is pending */
    sigaction(SIGCHLD, &on_child, NULL);
}

static void on_crash(int signal, siginfo_t *info, void *context) {
    int error = errno;
    pid_t self = getpid();
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &mask); /* a handler that calls this one has its own mask */
    if (info && info->si_signo != signal) info = NULL;
    if (__sync_lock_test_and_set(&crashed, self) != self) {
        crash.signal = signal, crash.info = info, crash.context = context;
        describe();
        described = self;
    }
    /* A second thread that crashes would end the process before the first has been described. */
    for (int waited = 0; described != self && waited < 500 * SECONDS_A_LOOK; waited++)
        nanosleep(&(struct timespec){.tv_nsec = 10 * 1000 * 1000}, NULL);
    sigaction(signal, &earlier[signal], NULL);
    /* A fault happens again on return, so the kernel's log and the core dump have the real one. */
    int recurs = info && info->si_code > 0 && !(signal == SIGBUS && info->si_code == BUS_MCEERR_AO);
    if (!recurs && (!info || syscall(SYS_rt_tgsigqueueinfo, self, syscall(SYS_gettid), signal, info))) raise(signal);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    errno = error;
}

static void watch(int signal) {
    struct sigaction now, ours = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigfillset(&ours.sa_mask);
    if (sigaction(signal, NULL, &now) == 0 && now.sa_handler != SIG_IGN && now.sa_sigaction != on_crash)
        sigaction(signal, &ours, &earlier[signal]);
}

/* Python calls these as it would an extension's. Neither gives it a module. */

void *PyInit_gpuwhy_watch(void) {
    const char *given = getenv("GPUWHY_INSIDE");
    struct sigaction lent;
    stack_t now, spare = {.ss_sp = spare_stack, .ss_size = sizeof spare_stack};
    /* faulthandler's function is all that is wanted of the signals. */
    sigaction(ALL_STACKS, &DEFAULT, NULL);
    if (sigaction(OWN_STACK, &DEFAULT, &lent) == 0 && lent.sa_handler != SIG_IGN) dump_python = lent.sa_handler;
    if (!given || strlen(given) >= sizeof folder) return NULL;
    strcpy(folder, given);
    if (sigaltstack(NULL, &now) == 0 && now.ss_size < spare.ss_size) sigaltstack(&spare, NULL);
    for (size_t index = 0; index < COUNT(CRASHES); index++) watch(CRASHES[index]);
    return NULL;
}

void *PyInit_gpuwhy_watch_worker(void) {
    loader_worker = getpid();
    watch(SIGSEGV), watch(SIGBUS), watch(SIGFPE); /* those that PyTorch has just taken */
    return NULL;
}
