adverb_add_layer(runtime)
adverb_add_sources(runtime data_path
  src/deferred.cpp
  src/event_loop.cpp
  src/frame_pool.cpp
  src/io_uring_backend.cpp
  src/mailbox.cpp
  src/reactor.cpp
  src/task_group.cpp
  src/timer_queue.cpp)
adverb_add_sources(runtime control_path
  src/backend.cpp
  src/block_cache.cpp
  src/backoff.cpp
  src/blocking.cpp
  src/epoll_backend.cpp
  src/error.cpp
  src/expects.cpp
  src/file.cpp
  src/fork.cpp
  src/host_link.cpp
  src/inherited_backend.cpp
  src/log.cpp
  src/nesting.cpp
  src/outstanding.cpp
  src/rare_state.cpp
  src/quorum.cpp
  src/reactor_group.cpp
  src/readiness.cpp
  src/run_on.cpp
  src/shortage.cpp
  src/signal_set.cpp
  src/slow_call.cpp
  src/socket.cpp
  src/socket_address.cpp
  src/socket_errors.cpp
  src/thread_pool.cpp
  src/virtual_backend.cpp
  src/watch.cpp)
target_link_libraries(adverb_runtime PUBLIC fmt::fmt Threads::Threads
  PRIVATE PkgConfig::adverb_liburing ${CMAKE_DL_LIBS})

configure_file(../cmake/version.hpp.in ${PROJECT_BINARY_DIR}/include/adverb/version.hpp)
target_include_directories(adverb_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
