kerntune_test(server_test kerntune_server kerntune_cli)
# gRPC is not built for ThreadSanitizer, so that runs only the cases without it.
add_test(NAME dispatcher_threads COMMAND server_test "[threads]")
