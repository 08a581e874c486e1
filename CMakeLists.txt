cmake_minimum_required(VERSION 3.16)

file(STRINGS include/sonde/base.h version_line REGEX "define SONDE_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(sonde VERSION ${version} LANGUAGES C
        DESCRIPTION "A profiler and numerical debugger for model inference")

option(SONDE_WERROR "Treat warnings as errors" OFF)
option(SONDE_TESTS "Build the tests and their fixtures" OFF)
option(SONDE_BENCHMARKS "Build the benchmarks" OFF)
option(SONDE_FUZZ "Link the fuzzers with libFuzzer" OFF)
set(SONDE_SANITIZE "" CACHE STRING "What to give -fsanitize, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(SONDE_TESTS AND NOT DEFINED CMAKE_C_COMPILER_LAUNCHER)
  find_program(CCACHE ccache)
  if(CCACHE)
    set(CMAKE_C_COMPILER_LAUNCHER ${CCACHE})
  endif()
endif()

# The build tree has the layout of an installed one, so both find their parts alike.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
find_path(CURL_INCLUDE curl/curl.h REQUIRED) # the library is loaded at run time
find_path(CURSES_INCLUDE curses.h REQUIRED) # and so is ncursesw
find_path(CAPSTONE_INCLUDE capstone/capstone.h REQUIRED) # and Capstone
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)

add_compile_definitions(_GNU_SOURCE $<$<BOOL:${SONDE_FUZZ}>:SONDE_FUZZ>)
# Hooks and observers have fixed signatures, and tables leave their last members out.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-unused-parameter
                    -Wno-missing-field-initializers -ffunction-sections -fdata-sections
                    $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes> $<$<BOOL:${SONDE_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

if(SONDE_SANITIZE)
  add_compile_options(-O1 -fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SONDE_SANITIZE})
endif()

function(glob_sources variable)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

glob_sources(sources src/core)
add_library(core STATIC ${sources})
target_include_directories(core PUBLIC src include PRIVATE ${XXHASH_INCLUDE})

# What runs inside the observed program. It is never unloaded: threads and exit handlers point to it.

# Every child process loads these libraries, and pays for each of their mappings.
set(two_mappings LINKER:-z,noseparate-code)

glob_sources(sources src/target/recorder)
add_library(sonde SHARED ${sources})
add_library(sonde::sonde ALIAS sonde)
set(exports ${PROJECT_SOURCE_DIR}/src/target/recorder/exports.map)
set_target_properties(sonde PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
target_include_directories(sonde INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:include>)
target_link_libraries(sonde PRIVATE core Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(sonde PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:-z,now
                    LINKER:-Bsymbolic-functions ${two_mappings})
target_compile_options(sonde PRIVATE -fno-plt)

# add_probe(NAME FOLDERS… FILES FILES…), both under src/target/probes
function(add_probe name)
  cmake_parse_arguments(probe "" "" FILES ${ARGN})
  list(TRANSFORM probe_UNPARSED_ARGUMENTS PREPEND src/target/probes/)
  list(TRANSFORM probe_FILES PREPEND src/target/probes/)
  glob_sources(sources ${probe_UNPARSED_ARGUMENTS})
  add_library(sonde-${name} MODULE ${sources} ${probe_FILES})
  set_target_properties(sonde-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sonde
                        INSTALL_RPATH "$ORIGIN/.." BUILD_WITH_INSTALL_RPATH ON)
  set(probes ${probes} sonde-${name} PARENT_SCOPE)
  target_compile_options(sonde-${name} PRIVATE -fno-plt)
  target_link_options(sonde-${name} PRIVATE ${two_mappings})
  target_link_libraries(sonde-${name} PRIVATE sonde core Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

add_probe(ggml interpose ggml llama ollama python libc)
add_probe(io io libc FILES interpose/real_dlsym.c)
add_probe(heap heap libc FILES interpose/real_dlsym.c)
add_probe(causal causal libc FILES interpose/real_dlsym.c)
add_probe(torch torch) # the Python package loads these two
add_probe(onnx onnx)
set(hook_files interpose/forward.c interpose/hook.c interpose/patched.c interpose/real_dlsym.c)
add_probe(nodes nodes FILES ${hook_files})
target_compile_options(sonde-ggml PRIVATE -fexceptions)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64") # see interpose/shortcut.h
  set_source_files_properties(src/target/probes/ggml/cpu.c src/target/probes/ggml/worker_times.c
                              PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)
endif()

# A GPU runtime loads its probe itself, and must not unload it: handlers and threads point to it.
# Two of them need headers. Without those, `sonde record --gpu` says that they were left out.
find_path(VULKAN_INCLUDE vulkan/vk_layer.h)
find_path(OPENCL_INCLUDE CL/cl_layer.h)
set(cuda_files ${hook_files})
foreach(name hsa cuda nvtx vulkan opencl)
  string(TOUPPER ${name}_INCLUDE headers)
  if(NOT DEFINED ${headers} OR ${headers})
    add_probe(${name} ${name} gpu FILES interpose/registry.c ${${name}_files})
    target_include_directories(sonde-${name} SYSTEM PRIVATE ${${headers}})
    target_link_options(sonde-${name} PRIVATE LINKER:-z,nodelete)
  endif()
endforeach()
if(VULKAN_INCLUDE)
  set(probe_files ${PROJECT_BINARY_DIR}/lib/sonde/vulkan-layer.json)
  configure_file(src/target/probes/vulkan/layer.json ${probe_files} COPYONLY)
endif()

# The ggml probe brings the Python package into a program, from here.
set(python_folder ${PROJECT_BINARY_DIR}/lib/sonde/python)
file(MAKE_DIRECTORY ${python_folder})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/sonde ${python_folder}/sonde SYMBOLIC)

add_custom_target(probes DEPENDS ${probes})

# What runs outside it.

glob_sources(sources src/tool)
list(FILTER sources EXCLUDE REGEX "/src/tool/(cli|library)/")
set(page ${PROJECT_SOURCE_DIR}/src/tool/render/page)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/*)
add_custom_command(OUTPUT page.c DEPENDS ${page_files} cmake/embed_page.cmake
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${page} -DOUTPUT=page.c -P ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
add_library(tool STATIC ${sources} page.c)
set_source_files_properties(src/tool/analysis/roofline/measure.c PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
target_compile_definitions(tool PRIVATE PROBE_FOLDER="../lib/sonde")
target_link_libraries(tool PUBLIC core PkgConfig::ZSTD PkgConfig::LIBDW PkgConfig::JANSSON
                      PkgConfig::YAML PkgConfig::ZLIB PkgConfig::SQLITE Threads::Threads ${CMAKE_DL_LIBS} m)
target_include_directories(tool PRIVATE ${XXHASH_INCLUDE} ${CURL_INCLUDE} ${CURSES_INCLUDE} ${CAPSTONE_INCLUDE})

glob_sources(sources src/tool/library)
add_library(sonde-read SHARED ${sources})
add_library(sonde::read ALIAS sonde-read)
set_target_properties(sonde-read PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 EXPORT_NAME read)
target_include_directories(sonde-read INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:include>)
target_link_libraries(sonde-read PRIVATE tool)
set(exports ${PROJECT_SOURCE_DIR}/src/tool/library/exports.map)
set_target_properties(sonde-read PROPERTIES LINK_DEPENDS ${exports})
target_link_options(sonde-read PRIVATE LINKER:--version-script=${exports})

file(GLOB sources CONFIGURE_DEPENDS src/tool/cli/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(commands OBJECT ${sources})
target_link_libraries(commands PUBLIC tool)
add_executable(sonde-cli src/tool/cli/main.c)
set_target_properties(sonde-cli PROPERTIES OUTPUT_NAME sonde)
target_link_libraries(sonde-cli PRIVATE commands)

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_executable(sonde-manual src/tool/cli/manual/manual.c)
  set_target_properties(sonde-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(sonde-manual PRIVATE commands)
  add_custom_command(TARGET sonde-manual POST_BUILD COMMAND sonde-manual ${PROJECT_BINARY_DIR}/share)
endif()

if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
  include(cmake/deb.cmake)
endif()
if(SONDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
if(SONDE_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
