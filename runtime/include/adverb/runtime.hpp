#pragma once

// Tasks, cancellation, timers, sockets and the reactor. None of these depends on RDMA.

#include <adverb/runtime/backend_info.hpp>
#include <adverb/runtime/blocking.hpp>
#include <adverb/runtime/bounded_queue.hpp>
#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/error.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/file.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/runtime/mailbox.hpp>
#include <adverb/runtime/mutex.hpp>
#include <adverb/runtime/outstanding.hpp>
#include <adverb/runtime/poller.hpp>
#include <adverb/runtime/quorum.hpp>
#include <adverb/runtime/reactor.hpp>
#include <adverb/runtime/reactor_group.hpp>
#include <adverb/runtime/readiness.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/run_on.hpp>
#include <adverb/runtime/saturating_duration.hpp>
#include <adverb/runtime/scope.hpp>
#include <adverb/runtime/semaphore.hpp>
#include <adverb/runtime/signal_set.hpp>
#include <adverb/runtime/sleep.hpp>
#include <adverb/runtime/socket.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/stop.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/runtime/task_handle.hpp>
#include <adverb/runtime/try.hpp>
#include <adverb/runtime/when.hpp>
#include <adverb/version.hpp>
