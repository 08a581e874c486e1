# What the Python package carries. A wheel has no links, so each library goes in under its soname.
install(TARGETS sonde-cli DESTINATION sonde/_native/bin)
install(TARGETS ${probes} DESTINATION sonde/_native/lib/sonde)
install(FILES ${probe_files} DESTINATION sonde/_native/lib/sonde)
# A second copy, where the probe looks in every tree. It serves the Pythons of other environments.
install(DIRECTORY python/sonde DESTINATION sonde/_native/lib/sonde/python PATTERN __pycache__ EXCLUDE)
foreach(library sonde sonde-read)
  install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION sonde/_native/lib RENAME lib${library}.so.0)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION ${SKBUILD_DATA_DIR})
