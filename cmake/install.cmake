# The installed tree. Every path in it is relative, so it can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS sonde-cli DESTINATION bin)
install(TARGETS sonde sonde-read EXPORT sonde DESTINATION lib)
install(TARGETS ${probes} DESTINATION lib/sonde)
install(FILES ${probe_files} DESTINATION lib/sonde)
install(DIRECTORY python/sonde DESTINATION lib/sonde/python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY include/sonde DESTINATION include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share)
install(DIRECTORY docs/ DESTINATION share/doc/sonde/docs)
install(DIRECTORY examples DESTINATION share/doc/sonde PATTERN __pycache__ EXCLUDE)
install(FILES README.md CONTRIBUTING.md LICENSE DESTINATION share/doc/sonde)

foreach(library sonde sonde-read)
  set(name ${library})
  configure_file(cmake/sonde.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION lib/pkgconfig)
endforeach()
include(cmake/tracy.cmake)

install(EXPORT sonde NAMESPACE sonde:: FILE sonde-config.cmake DESTINATION lib/cmake/sonde)
write_basic_package_version_file(sonde-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sonde-config-version.cmake DESTINATION lib/cmake/sonde)

