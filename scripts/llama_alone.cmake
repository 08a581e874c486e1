# For llama-cpp-python, which compiles the library of llama.cpp's programs and never loads it.
set(LLAMA_BUILD_COMMON OFF)
