#pragma once

// What the shim's sources share.

#include <pthread.h>

#include <cerrno>
#include <memory>
#include <mutex>
#include <string_view>

#include "shim/nic_shim.hpp"

/// rdma-core's own `function`, which the shim's hides.
#define REAL(function)                                                                             \
  ([] {                                                                                            \
    static const auto found =                                                                      \
        reinterpret_cast<decltype(&(function))>(::adverb::test::shim::next_definition(#function)); \
    return found;                                                                                  \
  }())

namespace adverb::test::shim {

[[nodiscard]] void* next_definition(const char* name);
[[noreturn]] void die(std::string_view reason);

/// Holds the lock of the process's one `State`, which is never destroyed and survives `fork`.
/// Nobody holds two of these at once.
template <class State>
class locked {
 public:
  locked() { static_cast<void>(&made_early_); }

  State* operator->() const noexcept { return &instance().state; }

 private:
  struct guarded {
    std::mutex mutex;
    State state;
  };

  static guarded& instance() {
    static guarded* const only = [] {
      constexpr auto unlock = [] { instance().mutex.unlock(); };
      auto* const made = new guarded{};
      ::pthread_atfork([] { instance().mutex.lock(); }, unlock, unlock);
      return made;
    }();
    return *only;
  }

  /// Made as the shim loads, so that `fork` takes this lock after the program's own handlers have
  /// run. They may wait for a thread that is in a verb.
  static inline const guarded* const made_early_ = &instance();

  std::scoped_lock<std::mutex> lock_{instance().mutex};
};

/// How a verb that returns a pointer fails.
inline std::nullptr_t refuse(int error) noexcept {
  errno = error;
  return nullptr;
}

// settings.cpp
using shared_settings = std::shared_ptr<const settings>;
[[nodiscard]] shared_settings settings_of(std::string_view device);
[[nodiscard]] inline shared_settings settings_of(const ibv_context* context) {
  return settings_of(context->device->name);
}

// call_log.cpp
/// Starts a slow verb: records it and sleeps. Returns the device's settings.
shared_settings begin(const ibv_context* context, call made);

// devices.cpp
/// The provider's functions, which the shim has replaced in a context.
struct provider {
  ibv_context_ops operations;
  decltype(verbs_context::query_port) query_port;
  decltype(verbs_context::query_device_ex) query_device_ex;
};
[[nodiscard]] provider provider_of(const ibv_context* context);
[[nodiscard]] std::vector<ibv_context*> contexts_of(std::string_view device);
/// Brings the fields of every `ibv_device` in line with the settings.
void refresh_devices();

// gids.cpp
inline constexpr int gid_table_length = 255;
/// Turns the program's path into the device's. Returns an errno value.
[[nodiscard]] int translate_path(ibv_qp* qp, const settings& device, ibv_qp_attr& attributes,
                                 int mask);

// keys.cpp
void open_key_table();
/// Replaces a new region's keys with the device's most recently freed one.
void assign_key(ibv_mr& region);
void free_key(std::uint32_t key);
/// The device's key for one that `assign_key` gave out, in any process. Others stay as they are.
[[nodiscard]] std::uint32_t real_local_key(std::uint32_t key) noexcept;
[[nodiscard]] std::uint32_t real_remote_key(std::uint32_t key) noexcept;

// memory.cpp and posting.cpp
void replace_window_operations(ibv_context_ops& operations);
void replace_posting_operations(ibv_context_ops& operations);

// scatter.cpp
void note_receive(const void* queue, const ibv_recv_wr& request);
void note_receiver(const ibv_qp* qp);
void forget_receives(const void* queue);
void scatter(const ibv_context* context, const ibv_wc& completion);

// thread_domains.cpp
void replace_thread_domain_operations(verbs_context& operations);
void join_thread_domain(const ibv_qp* qp, const ibv_pd* domain);
void leave_thread_domain(const ibv_qp* qp);
void check_posting_thread(const ibv_qp* qp);

// async_events.cpp
void forget_async_events(const ibv_context* context);

// zero_guid.cpp
/// Does to an event what librdmacm does on a device whose GUID is 0.
void apply_zero_guid(rdma_cm_event& event);
void forget_hidden_device(const rdma_cm_id* id);

}  // namespace adverb::test::shim
