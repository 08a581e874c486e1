/* Draws with ncurses, which is loaded on demand so that no other command needs it. */
#include "tool/render/screen.h"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <dlfcn.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "tool/base/unicode.h"
#include "tool/render/screenful.h"
#include "tool/render/terminal.h"

/* clang-format off */
#define CURSES_CALLS(X) \
    X(newterm) X(endwin) X(delscreen) X(tigetstr) X(cbreak) X(noecho) X(nodelay) X(curs_set) \
    X(has_colors) X(start_color) X(use_default_colors) X(init_pair) X(getmaxx) X(getmaxy) \
    X(werase) X(wmove) X(wattrset) X(waddnstr) X(wrefresh) X(clearok) X(wgetch) X(stdscr)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    CURSES_CALLS(DECLARE)
} curses;

enum {
    CONTROL_L = 12
};

static const struct {
    unsigned attributes;
    short color;
} looks[STYLE_LIMIT] = {
    [STYLE_BOLD] = {A_BOLD},           [STYLE_DIM] = {A_DIM},
    [STYLE_RED] = {A_BOLD, COLOR_RED}, [STYLE_YELLOW] = {A_BOLD, COLOR_YELLOW},
    [STYLE_CYAN] = {0, COLOR_CYAN},    [STYLE_GREEN] = {0, COLOR_GREEN},
};

static bool has_color;
static volatile sig_atomic_t was_signalled;

static void note_signal(int signal)
{
    was_signalled = true;
}

static void load_curses(void)
{
    void *library = dlopen("libncursesw.so.6", RTLD_NOW);
    if (!library)
        fail("the live screen takes libncursesw.so.6, which this system lacks\n"
             "Install libncursesw6, or use `sonde top --once`.");
#define FIND(name) curses.name = dlsym(library, #name);
    CURSES_CALLS(FIND)
}

static void close_screen(void *screen)
{
    curses.endwin();
    curses.delscreen(screen);
}

static void choose_colors(void)
{
    has_color = terminal_of(stdout).has_color && curses.has_colors() &&
                curses.start_color() == OK && curses.use_default_colors() == OK;
    for (short style = 1; has_color && style < STYLE_LIMIT; style++)
        curses.init_pair(style, looks[style].color, -1);
}

void screen_open(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    load_curses();
    /* All of Sonde's text is UTF-8. And these two would fix the size for good. */
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    unsetenv("COLUMNS");
    unsetenv("LINES");
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaction(endings[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
    SCREEN *screen = curses.newterm(NULL, stdout, stdin);
    if (screen)
        defer(close_screen, screen);
    if (!screen || !curses.tigetstr("cup"))
        fail("cannot draw on a terminal of the type '%s'\n"
             "Set TERM to one that this system knows, such as xterm, or use `sonde top --once`.",
             getenv("TERM") ?: "");
    curses.cbreak();
    curses.noecho();
    curses.nodelay(*curses.stdscr, true);
    curses.curs_set(0);
    choose_colors();
}

static void set_style(enum style style)
{
    unsigned pair = has_color && looks[style].color ? NCURSES_BITS(style, 0) : 0;
    curses.wattrset(*curses.stdscr, (int)(looks[style].attributes | pair));
}

/* What passes the edge is cut off. */
static void draw_line(int row, struct text line, size_t width)
{
    curses.wmove(*curses.stdscr, row, 0);
    while (line.size > 0) {
        size_t size = 0;
        while (size < line.size && !is_style_mark(line.bytes[size]))
            size++;
        const char *words = text_copy(text_prefix(line, size)).bytes;
        curses.waddnstr(*curses.stdscr, words, (int)prefix_of_width(words, width).size);
        width -= MIN(display_width(words), width);
        if (size < line.size)
            set_style(marked_style(line.bytes[size++]));
        line = text_after(line, size);
    }
}

void screen_show(struct result *result)
{
    size_t width = (size_t)MAX(curses.getmaxx(*curses.stdscr), 0);
    int height = curses.getmaxy(*curses.stdscr);
    int rows = height > 1 ? height - 1 : 1;
    struct screenful screenful = screenful_of(result, width, (size_t)rows);
    curses.werase(*curses.stdscr);
    struct text rest = screenful.text;
    for (int row = 0; row < rows && rest.size > 0; row++) {
        size_t size = strcspn(rest.bytes, "\n");
        draw_line(row, text_prefix(rest, size), width);
        rest = text_after(rest, MIN(size + 1, rest.size));
    }
    set_style(STYLE_DIM);
    if (rows < height)
        draw_line(rows,
                  text_of(screenful.is_whole
                              ? "q quits"
                              : "q quits · `sonde top --once` shows what does not fit"),
                  width);
    set_style(STYLE_PLAIN);
    curses.wrefresh(*curses.stdscr);
}

enum screen_event screen_wait(int ms)
{
    struct pollfd keys = {STDIN_FILENO, POLLIN};
    bool has_input = !was_signalled && poll(&keys, 1, ms) > 0;
    enum screen_event event = SCREEN_NOTHING;
    int key = curses.wgetch(*curses.stdscr);
    if (was_signalled || (has_input && keys.revents != POLLIN))
        return SCREEN_QUIT;
    for (; key != ERR; key = curses.wgetch(*curses.stdscr)) {
        if (key == 'q' || key == 'Q')
            return SCREEN_QUIT;
        if (key == KEY_RESIZE || key == CONTROL_L) {
            curses.clearok(*curses.stdscr, true);
            event = SCREEN_STALE;
        }
    }
    return event;
}
