# deploy/test makes this environment. A sanitized library cannot be loaded by another project.
if(KERNTUNE_SANITIZERS)
  return()
endif()
file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite ${suites})
  cmake_path(GET suite STEM name)
  add_test(NAME python_${name}
           COMMAND ${PROJECT_BINARY_DIR}/python/bin/python -B -m pytest -q -p no:cacheprovider ${suite})
  set_tests_properties(python_${name} PROPERTIES ENVIRONMENT KERNTUNE_BUILD=${PROJECT_BINARY_DIR})
endforeach()
