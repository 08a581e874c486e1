# Unit tests, which CTest runs, and the programs that the end-to-end tests record.
enable_language(CXX)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(unit-support STATIC unit/support.c unit/tensor_checks.c)
target_link_libraries(unit-support PUBLIC tool PkgConfig::CMOCKA)
add_custom_target(units)
file(GLOB units CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${units})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unit-support)
  add_dependencies(units ${name})
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_sources(test_monitor PRIVATE ../src/target/recorder/io/ledger.c)
target_link_libraries(test_monitor PRIVATE sonde)
target_link_libraries(test_threads PRIVATE sonde-read)
target_compile_definitions(test_threads PRIVATE GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_link_options(test_failures PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
add_subdirectory(fuzz)

# For `make test SANITIZED=1`. Linked statically, as Clang does anyway, they do not mind an LD_PRELOAD.
# At a fixed address, each of the thousands of runs is spared 200,000 relocations.
if(SONDE_SANITIZE MATCHES address)
  target_sources(sonde-cli PRIVATE fixtures/sanitizer_options.c ../src/tool/base/vector.c)
  target_compile_definitions(sonde-cli PRIVATE SONDE_MOVING_VECTORS) # it would slow the unit tests fourfold
  target_link_options(sonde-cli PRIVATE -no-pie "$<$<C_COMPILER_ID:GNU>:-static-libasan;-static-libubsan>")
endif()

set(CMAKE_C_VISIBILITY_PRESET default)
set(CMAKE_ENABLE_EXPORTS ON)

foreach(name spans endings processes hazards toy_engine phases recorders io_calls monitored layers sized hangs inline_spans)
  add_executable(${name} fixtures/${name}.c)
  target_link_libraries(${name} PRIVATE sonde Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

target_link_libraries(recorders PRIVATE sonde-read)
target_link_libraries(sized PRIVATE sonde-read)
target_link_options(inline_spans PRIVATE LINKER:--wrap=sonde_end)

# Without built-ins, each call in these is the one that is written.
add_executable(heap fixtures/heap.cpp)
add_library(late-heap MODULE fixtures/heap.cpp)
foreach(name heap late-heap)
  target_link_libraries(${name} PRIVATE sonde Threads::Threads)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_options(${name} PRIVATE -fno-builtin -gdwarf-5)
endforeach()
target_compile_options(io_calls PRIVATE -fno-builtin -U_FORTIFY_SOURCE)

# Stands in for the CPU's counters, which virtual machines lack.
add_library(counters MODULE fixtures/counters.c)
target_link_libraries(counters PRIVATE ${CMAKE_DL_LIBS})

# The recorder is compiled into these, so that ThreadSanitizer sees inside it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ../src/core/*.c ../src/target/recorder/*.c)
add_library(recorder-tsan OBJECT ${sources})
set_target_properties(recorder-tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # lint each file once
target_include_directories(recorder-tsan PUBLIC ../src ../include PRIVATE ${XXHASH_INCLUDE})
target_compile_options(recorder-tsan PUBLIC -fsanitize=thread)
target_link_libraries(recorder-tsan PUBLIC -fsanitize=thread Threads::Threads ${CMAKE_DL_LIBS})
foreach(name toy_engine recorders monitored)
  add_executable(${name}-tsan fixtures/${name}.c)
  target_link_libraries(${name}-tsan PRIVATE recorder-tsan sonde-read)
endforeach()

add_executable(spans-asan fixtures/spans.c)
target_compile_options(spans-asan PRIVATE -fsanitize=address)
target_link_libraries(spans-asan PRIVATE sonde Threads::Threads -fsanitize=address)

add_executable(plain fixtures/plain.c)
add_executable(plain-static fixtures/plain.c)
target_link_options(plain-static PRIVATE -static)
set_target_properties(plain-static PROPERTIES ENABLE_EXPORTS OFF)

add_library(no-memory MODULE fixtures/no_memory.c)

add_library(plugin MODULE fixtures/plugin.c)
target_link_libraries(plugin PRIVATE sonde)

# Stand-ins for builds of ggml that no package provides.
add_library(future-ggml SHARED fixtures/future_ggml.cpp)
add_executable(future-engine fixtures/future_engine.cpp)
target_link_libraries(future-engine PRIVATE future-ggml)
add_library(bypass MODULE fixtures/bypass.c)
target_link_libraries(bypass PRIVATE ${CMAKE_DL_LIBS})

# Plants faults in ggml's kernels.
add_library(faults MODULE fixtures/faults/plant.c fixtures/faults/kinds.c fixtures/faults/kernels.c)
target_include_directories(faults PRIVATE ../src ../include)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})

add_library(slow_worker MODULE fixtures/slow_worker.c)
target_link_libraries(slow_worker PRIVATE ${CMAKE_DL_LIBS})

# As llama.cpp is built: optimized, and without frame pointers.
add_library(slow_host MODULE fixtures/slow_host.c)
add_executable(call_stacks fixtures/call_stacks.c)
foreach(name slow_host call_stacks)
  target_compile_options(${name} PRIVATE -O2 -fomit-frame-pointer -fno-optimize-sibling-calls)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_link_libraries(call_stacks PRIVATE sonde)

add_library(held_lock MODULE fixtures/held_lock.c)
add_library(whole_log MODULE fixtures/whole_log.c)
add_library(python_extension MODULE fixtures/python_extension.c)

add_library(stuck MODULE fixtures/stuck.c)
target_link_libraries(stuck PRIVATE ${CMAKE_DL_LIBS})

add_executable(tensor-paths fixtures/tensor_paths.c unit/tensor_checks.c)
target_link_libraries(tensor-paths PRIVATE core m)

# The tests compile these themselves. They are here for the linter.
add_library(fork OBJECT fixtures/fork/library.c fixtures/fork/program.c)
target_compile_options(fork PRIVATE -Wno-psabi)
add_library(patched OBJECT fixtures/patched/core.c fixtures/patched/caller.c)
add_library(installed OBJECT fixtures/installed.c)
target_link_libraries(installed PRIVATE sonde)

# The one fixture that needs ggml's headers, which `make test-all` installs.
find_path(GGML_INCLUDE ggml-backend.h PATHS $ENV{SONDE_CACHE}/llama-9222/include NO_DEFAULT_PATH)
if(GGML_INCLUDE)
  add_executable(attached fixtures/attached.c)
  set_target_properties(attached PROPERTIES ENABLE_EXPORTS OFF)
  target_include_directories(attached SYSTEM PRIVATE ${GGML_INCLUDE})
  target_link_libraries(attached PRIVATE sonde ${CMAKE_DL_LIBS})
endif()

add_subdirectory(fixtures/gpu)

add_executable(shapes ../benchmarks/shapes.c)
target_link_libraries(shapes PRIVATE sonde Threads::Threads)

# For the linter. The tests compile it themselves, with the headers that were released.
add_library(released-program OBJECT golden/0.1.0/program.c)
target_include_directories(released-program PRIVATE golden/0.1.0/include)
