/* Asks a Python for its version, and for the runtimes that it could import. */
#include "tool/doctor/python.h"

#include <stdio.h>
#include <unistd.h>

#include "core/python.h"
#include "tool/base/machine.h"

/* Any Python can run it. A sitecustomize may print too, so each answer is marked. */
static const char QUESTIONS[] = "import sys\n"
                                "sys.path[:] = filter(None, sys.path)\n"
                                "def say(key, answer):\n"
                                "    print('\\nsonde %s=%s' % (key, answer))\n"
                                "say('version', '%d.%d.%d' % sys.version_info[:3])\n"
                                "import os\n"
                                "from importlib.util import find_spec\n"
                                "for name in sys.argv[1:]:\n"
                                "    spec = find_spec(name)\n"
                                "    if spec and spec.origin:\n"
                                "        say(name, os.path.dirname(spec.origin))\n";

/* The ggml probe sees this one, in any Python. */
static const struct python_runtime LLAMA_CPP = {"llama-cpp-python", "llama_cpp"};

static struct command_output ask(const char *python)
{
    VECTOR(const char *) words = {0};
    const char *const start[] = {python, "-B", "-c", QUESTIONS, LLAMA_CPP.package};
    for (size_t i = 0; i < COUNT_OF(start); i++)
        *vector_push(&words) = start[i];
    for (size_t i = 0; i < COUNT_OF(PYTHON_RUNTIMES); i++)
        *vector_push(&words) = PYTHON_RUNTIMES[i].package;
    *vector_push(&words) = NULL;
    return output_of_command(words.items);
}

static const char *answer_to(const char *answers, const char *key)
{
    const char *mark = format("\nsonde %s=", key);
    const char *at = strstr(answers, mark);
    return at ? format("%.*s", (int)strcspn(at + strlen(mark), "\n"), at + strlen(mark)) : NULL;
}

/* Why none of PYTHON_RUNTIMES would be watched, if that is so. */
static struct diagnosis refusal(const struct program *program, const char *version)
{
    const char *probe = probe_path("ggml");
    const char *launcher =
        format("%.*s/" PYTHON_LAUNCHER, (int)(strrchr(probe, '/') - probe), probe);
    if (python_is_too_old(version))
        return (struct diagnosis){
            "unwatched-runtime",
            format("%s is Python %s, so PyTorch, vLLM or ONNX Runtime would run unwatched.",
                   program->python, version),
            PYTHON_TOO_OLD};
    if (program->leaves_python_alone)
        return program_diagnose(program);
    if (access(launcher, R_OK) != 0)
        return (struct diagnosis){"unwatched-runtime",
                                  format("Sonde's Python package lacks %s.", launcher),
                                  "Install Sonde again."};
    return (struct diagnosis){0};
}

static bool add_package(struct python_survey *survey, const char *answers,
                        const struct python_runtime *runtime, bool is_refused)
{
    const char *folder = answer_to(answers, runtime->package);
    *vector_push(&survey->packages) = (struct python_package){
        runtime->name, is_refused ? "would not be watched" : folder ?: "not installed",
        folder && !is_refused};
    return folder && !is_refused;
}

static struct python_survey no_answer(const char *message)
{
    return (struct python_survey){
        .obstacle = {"no-runtime", message, "Check that it starts without Sonde."}};
}

struct python_survey python_survey(const struct program *program)
{
    struct command_output output = ask(program->python);
    /* A package that it has not got to would count as not installed. */
    if (output.timed_out)
        return no_answer(format("%s did not list its packages within %d s, and was stopped.",
                                program->python, COMMAND_TIMEOUT_S));
    const char *answers = output.text;
    struct python_survey survey = {answer_to(answers, "version")};
    if (!survey.version)
        return no_answer(format(
            "%s did not say which Python it is. It printed: %.*s", program->python,
            (int)text_prefix(text_of(answers), MIN(strcspn(answers, "\n"), 200)).size, answers));
    survey.obstacle = refusal(program, survey.version);
    bool has_runtime = false;
    for (size_t i = 0; i < COUNT_OF(PYTHON_RUNTIMES); i++)
        has_runtime |= add_package(&survey, answers, &PYTHON_RUNTIMES[i], survey.obstacle.code);
    has_runtime |= add_package(&survey, answers, &LLAMA_CPP, false);
    if (!has_runtime && !survey.obstacle.code)
        survey.obstacle = (struct diagnosis){
            "no-runtime", format("No runtime was found among the packages of %s.", program->python),
            "One that the script adds to sys.path, or that another Python runs, is still recorded. "
            "To mark your own code, see docs/python.md."};
    return survey;
}
