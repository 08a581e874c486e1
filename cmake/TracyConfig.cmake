# Answers find_package(Tracy) with Sonde, for a build whose Tracy_DIR names this folder.
include(${CMAKE_CURRENT_LIST_DIR}/../sonde-config.cmake)
if(NOT TARGET Tracy::TracyClient)
  add_library(Tracy::TracyClient INTERFACE IMPORTED)
  set_target_properties(Tracy::TracyClient PROPERTIES INTERFACE_LINK_LIBRARIES sonde::tracy)
endif()
