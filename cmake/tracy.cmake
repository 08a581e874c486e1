# The headers that stand in for Tracy's (docs/tracy.md). They lie where no compiler or CMake looks
# unless it is told to, so they never take the place of a real Tracy by accident.

# forward(SPELLING HEADER): #include <SPELLING> gives that file of include/sonde-tracy/tracy.
set(spellings ${PROJECT_BINARY_DIR}/tracy-spellings)
function(forward spelling header)
  if(NOT spelling STREQUAL "tracy/${header}")
    string(REGEX REPLACE "[^/]+/" "../" way_up ${spelling})
    string(REGEX REPLACE "[^/]+$" "" way_up ${way_up})
    file(GENERATE OUTPUT ${spellings}/${spelling} CONTENT "#include \"${way_up}tracy/${header}\"\n")
  endif()
endfunction()

# Programs put any folder of Tracy's source, or of its installed tree, on their include path.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include/sonde-tracy/tracy
     include/sonde-tracy/tracy/*)
foreach(above "" tracy/ public/ tracy/public/)
  foreach(header ${headers})
    forward(${above}tracy/${header} ${header})
  endforeach()
  foreach(part common/TracyColor common/TracySystem client/TracyLock client/TracyProfiler
               client/TracyScoped)
    forward(${above}${part}.hpp Tracy.hpp)
  endforeach()
  forward(${above}TracyClient.cpp Tracy.hpp)
endforeach()
foreach(header ${headers})
  forward(${header} ${header})
endforeach()

add_library(sonde-tracy INTERFACE)
set_target_properties(sonde-tracy PROPERTIES EXPORT_NAME tracy)
target_include_directories(sonde-tracy INTERFACE $<INSTALL_INTERFACE:include/sonde-tracy>)
target_compile_definitions(sonde-tracy INTERFACE TRACY_ENABLE)
target_link_libraries(sonde-tracy INTERFACE sonde)

install(TARGETS sonde-tracy EXPORT sonde)
install(DIRECTORY include/sonde-tracy/ ${spellings}/ DESTINATION include/sonde-tracy)
install(FILES cmake/TracyConfig.cmake cmake/TracyConfigVersion.cmake DESTINATION lib/cmake/sonde/tracy)

set(name sonde-tracy)
set(library sonde)
set(more_cflags "-I\${includedir}/sonde-tracy -DTRACY_ENABLE ")
configure_file(cmake/sonde.pc.in sonde-tracy.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sonde-tracy.pc DESTINATION lib/pkgconfig)
