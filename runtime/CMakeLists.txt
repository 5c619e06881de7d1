adverb_add_layer(runtime
  src/blocking.cpp
  src/error.cpp
  src/event_loop.cpp
  src/expects.cpp
  src/frame_pool.cpp
  src/host_link.cpp
  src/io_uring_backend.cpp
  src/mailbox.cpp
  src/reactor.cpp
  src/readiness.cpp
  src/signal_set.cpp
  src/socket.cpp
  src/socket_address.cpp
  src/task_group.cpp
  src/timer_queue.cpp
  src/watch.cpp)
target_link_libraries(adverb_runtime PUBLIC fmt::fmt PRIVATE PkgConfig::liburing Threads::Threads)
