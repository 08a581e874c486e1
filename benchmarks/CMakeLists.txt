# One loop, built once for each tracer.
pkg_check_modules(LTTNG REQUIRED IMPORTED_TARGET lttng-ust)

foreach(tracer sonde bare lttng uftrace)
  add_executable(spans-${tracer} spans.c)
  string(TOUPPER ${tracer} name)
  target_compile_definitions(spans-${tracer} PRIVATE WITH_${name})
  target_link_libraries(spans-${tracer} PRIVATE core Threads::Threads)
  set_target_properties(spans-${tracer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_link_libraries(spans-sonde PRIVATE sonde)
target_link_libraries(spans-lttng PRIVATE PkgConfig::LTTNG ${CMAKE_DL_LIBS})
target_include_directories(spans-lttng PRIVATE .)
target_compile_options(spans-uftrace PRIVATE -pg)

add_executable(phase-marks phases.c)
target_link_libraries(phase-marks PRIVATE sonde core)
set_target_properties(phase-marks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(flood flood.c)
target_link_libraries(flood PRIVATE sonde)
set_target_properties(flood PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(tensor-loops MODULE tensor_loops.c)
target_link_libraries(tensor-loops PRIVATE core)
set_target_properties(tensor-loops PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(llama-log MODULE ../tests/fixtures/whole_log.c)
set_target_properties(llama-log PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(calls calls.c)
target_link_libraries(calls PRIVATE core ${CMAKE_DL_LIBS})
set_target_properties(calls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(children children.c)
target_link_libraries(children PRIVATE core)
set_target_properties(children PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The tests have a target of this name too.
add_executable(causal-shapes shapes.c)
target_link_libraries(causal-shapes PRIVATE sonde Threads::Threads)
set_target_properties(causal-shapes PROPERTIES
  OUTPUT_NAME shapes RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(traffic traffic.c)
target_link_libraries(traffic PRIVATE sonde core)
set_target_properties(traffic PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The tests' library that plants faults in ggml's kernels.
file(GLOB fault_sources CONFIGURE_DEPENDS ../tests/fixtures/faults/*.c)
add_library(bench-faults MODULE ${fault_sources})
target_include_directories(bench-faults PRIVATE ../src ../include)
target_link_libraries(bench-faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(bench-faults PROPERTIES
  OUTPUT_NAME faults C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# On conda-forge's ggml, since Valgrind lacks AVX-512.
find_library(GGML_CPU ggml-cpu PATHS $ENV{SONDE_CACHE}/llama-9222/lib NO_DEFAULT_PATH)
if(GGML_CPU)
  get_filename_component(folder ${GGML_CPU} DIRECTORY)
  add_executable(ggml-workers workers.c)
  target_include_directories(ggml-workers SYSTEM PRIVATE ${folder}/../include)
  target_link_libraries(ggml-workers PRIVATE sonde ${GGML_CPU} ${folder}/libggml-base.so)
  set_target_properties(ggml-workers PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

  add_library(floors MODULE floors.c)
  target_include_directories(floors SYSTEM PRIVATE ${folder}/../include)
  target_link_libraries(floors PRIVATE core ${CMAKE_DL_LIBS})
  set_target_properties(floors PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
