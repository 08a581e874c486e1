# For llama-cpp-python, which compiles the library of llama.cpp's programs and never loads it.
set(LLAMA_BUILD_COMMON OFF)

# The same objects, linked in the other ways in which people have them, beside llama_cpp/lib:
#   static/llama-simple       a program with all of llama.cpp in it
#   static/libllama.so        a library with all of it, which hides ggml
#   hidden/libggml-cpu.so.1   a CPU backend that hides its private functions
function(link_other_ways)
  set(folder ${CMAKE_BINARY_DIR}/other-ways)
  set(objects $<TARGET_OBJECTS:llama> $<TARGET_OBJECTS:ggml> $<TARGET_OBJECTS:ggml-base>
              $<TARGET_OBJECTS:ggml-cpu>)
  find_package(OpenMP)
  set(system $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_C> m ${CMAKE_DL_LIBS})

  # A static build inlines hooked functions within these files, so they are compiled as for one.
  set(files ggml/src/ggml-backend.cpp ggml/src/ggml-cpu/ggml-cpu.c src/llama-sampler.cpp)
  set(owners ggml-base ggml-cpu llama)
  foreach(file owner IN ZIP_LISTS files owners)
    add_library(${owner}-inlined OBJECT ${file})
    foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS COMPILE_FEATURES)
      set_property(TARGET ${owner}-inlined PROPERTY ${property} $<TARGET_PROPERTY:${owner},${property}>)
    endforeach()
    set_target_properties(${owner}-inlined PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(${owner}-inlined PRIVATE -fno-semantic-interposition)
    list(APPEND inlined $<TARGET_OBJECTS:${owner}-inlined>)
  endforeach()
  set(all "$<FILTER:${objects},EXCLUDE,/(ggml-backend.cpp|ggml-cpu.c|llama-sampler.cpp).o$>" ${inlined})

  add_executable(llama-simple examples/simple/simple.cpp "${all}")
  target_include_directories(llama-simple PRIVATE include ggml/include)
  target_link_libraries(llama-simple PRIVATE ${system})

  file(WRITE ${folder}/static.map "{ global: llama_*; local: *; };")
  add_library(llama-whole SHARED "${all}")
  target_link_options(llama-whole PRIVATE LINKER:--version-script=${folder}/static.map
                      LINKER:-Bsymbolic-functions)
  target_link_libraries(llama-whole PRIVATE ${system})

  file(WRITE ${folder}/hidden.map "{ local: ggml_barrier; ggml_cpu_extra_*; ggml_compute_forward_*; };")
  add_library(ggml-cpu-hidden SHARED $<TARGET_OBJECTS:ggml-cpu>)
  target_link_options(ggml-cpu-hidden PRIVATE LINKER:--version-script=${folder}/hidden.map)
  target_link_libraries(ggml-cpu-hidden PRIVATE ggml-base ${system})

  set_target_properties(llama-whole ggml-cpu-hidden PROPERTIES LINKER_LANGUAGE CXX NO_SONAME ON
                        SKIP_BUILD_RPATH ON)
  set(package ${SKBUILD_PLATLIB_DIR}/llama_cpp)
  install(PROGRAMS $<TARGET_FILE:llama-simple> DESTINATION ${package}/static)
  install(PROGRAMS $<TARGET_FILE:llama-whole> DESTINATION ${package}/static RENAME libllama.so)
  install(PROGRAMS $<TARGET_FILE:ggml-cpu-hidden> DESTINATION ${package}/hidden
          RENAME libggml-cpu.so.1)
endfunction()
cmake_language(DEFER CALL link_other_ways)
