# PyTorch is gigabytes, so only .ci/run makes this environment.
if(KERNTUNE_SANITIZERS OR NOT EXISTS ${PROJECT_BINARY_DIR}/torch/bin/python)
  return()
endif()
file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite ${suites})
  cmake_path(GET suite STEM name)
  add_test(NAME torch_${name}
           COMMAND ${PROJECT_BINARY_DIR}/torch/bin/python -B -m pytest -q -p no:cacheprovider ${suite})
  set_tests_properties(torch_${name} PROPERTIES ENVIRONMENT KERNTUNE_BUILD=${PROJECT_BINARY_DIR})
endforeach()
