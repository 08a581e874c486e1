# Shortens the compile of stable-diffusion-cpp-python for the tests, which run one kind of model.

# 100 MB of source, for the tokenizers of other models.
set(vocabularies ${PROJECT_SOURCE_DIR}/src/tokenizers/vocab)
file(WRITE ${vocabularies}/mistral.hpp
     "char mistral_merges_utf8_c_str[1], mistral_vocab_json_utf8_c_str[1];")
file(WRITE ${vocabularies}/qwen.hpp "char qwen2_merges_utf8_c_str[1];")
file(WRITE ${vocabularies}/umt5.hpp "char umt5_tokenizer_json_str[1];")

# Only ggml's kernels are optimized.
set(CMAKE_C_FLAGS_RELEASE "-O0 -DNDEBUG")
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")
cmake_language(DEFER CALL target_compile_options ggml-cpu PRIVATE -O1)
