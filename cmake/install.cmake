# A relocatable package for CMake and pkg-config, and a .deb of it.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(layers adverb_runtime adverb_verbs adverb_net)
set_target_properties(${layers} PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS ${layers} adverb adverb_precompiled EXPORT adverb-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY runtime/include/ verbs/include/ net/include/ ${PROJECT_BINARY_DIR}/include/
        TYPE INCLUDE PATTERN internal EXCLUDE)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(ADVERB_BUILD_SAMPLES)
  set(programs adverb-echo adverb-info adverb-kv adverb-nvme adverb-perf)
  file(RELATIVE_PATH programs_to_libraries /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH $ORIGIN/${programs_to_libraries})
  install(TARGETS ${programs})
endif()

set(for_cmake ${CMAKE_INSTALL_LIBDIR}/cmake/adverb)
install(EXPORT adverb-targets NAMESPACE adverb:: DESTINATION ${for_cmake})
# A program that is written against one release works with every later one.
write_basic_package_version_file(adverb-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/adverb-config.cmake cmake/system-libraries.cmake
              ${PROJECT_BINARY_DIR}/adverb-config-version.cmake DESTINATION ${for_cmake})

file(RELATIVE_PATH pkg_config_to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(cmake/adverb.pc.in adverb.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/adverb.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The adverb project")
  set(CPACK_PACKAGE_DESCRIPTION "Headers, libraries and tools.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libfmt-dev, libibverbs-dev, librdmacm-dev, libsodium-dev, liburing-dev, pkgconf")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
