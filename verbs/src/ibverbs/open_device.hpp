#pragma once

#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/fork.hpp>

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <list>
#include <memory>
#include <mutex>

namespace adverb::detail {

/// librdmacm's contexts, which stay open while this lives. Its connections work with no others.
using context_list = std::shared_ptr<ibv_context*>;

/// An RDMA device's native objects. The kernel can't finish removing a device while one is left,
/// so those that still have an owner go when this does.
class open_device : public std::enable_shared_from_this<open_device>, pinned {
 public:
  explicit open_device(context_list contexts) noexcept : contexts_(std::move(contexts)) {}
  ~open_device() {
    // Each was made after those that it depends on.
    while (!objects_.empty()) objects_.pop_back();
    if (to_sever_ == nullptr) return;
    const file_descriptor stand_in{::eventfd(0, EFD_CLOEXEC)};
    for (const int each : {to_sever_->cmd_fd, to_sever_->async_fd})
      ::dup3(stand_in.get(), each, O_CLOEXEC);
  }

  template <class Native>
  std::shared_ptr<Native> own(Native* object, int (*destroy)(Native*),
                              std::shared_ptr<void> parent) {
    std::shared_ptr<void> owned{object, destroy};
    const auto place = [&] {
      const std::scoped_lock lock{mutex_};
      return objects_.insert(objects_.end(), owned);
    }();
    owned.reset();
    return {object,
            [self = weak_from_this(), place, parent = std::move(parent)](Native* /*dying*/) {
              if (const auto open = self.lock()) open->destroy(place);
            }};
  }

  /// Keeps a context that librdmacm does not know, until the objects have gone.
  void keep(std::shared_ptr<ibv_context> context) noexcept { own_context_ = std::move(context); }

  /// In a child of `fork`, the objects are the parent's, and are never used or destroyed.
  [[nodiscard]] bool is_inherited() const noexcept { return for_ever_ != nullptr; }

  /// A list holds every device open, so one from before a removal must be replaced.
  void renew(context_list contexts) noexcept { contexts_ = std::move(contexts); }

  /// librdmacm does not close the last device of a host when that goes. Replacing the context's
  /// descriptors frees the kernel all the same, and leaves the library something to close later.
  void sever_at_the_end(const ibv_context& context) noexcept { to_sever_ = &context; }

 private:
  using object_list = std::list<std::shared_ptr<void>>;

  void destroy(object_list::iterator place) noexcept {
    if (is_inherited()) return;
    // After the lock is released, since deregistering can take long.
    object_list dying;
    const std::scoped_lock lock{mutex_};
    dying.splice(dying.end(), objects_, place);
  }

  void leave_to_parent() noexcept { for_ever_ = weak_from_this().lock(); }

  context_list contexts_;
  std::shared_ptr<ibv_context> own_context_;
  const ibv_context* to_sever_ = nullptr;
  std::mutex mutex_;
  object_list objects_;
  std::shared_ptr<open_device> for_ever_;
  fork_hook on_fork_{callback<>::to<&open_device::leave_to_parent>(this)};
};

}  // namespace adverb::detail
