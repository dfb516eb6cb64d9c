kerntune_test(worker_test kerntune_device ${CMAKE_DL_LIBS})
