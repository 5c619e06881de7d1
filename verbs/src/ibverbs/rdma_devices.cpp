#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/never_destroyed.hpp>
#include <adverb/runtime/internal/rare_state.hpp>
#include <adverb/runtime/internal/shortage.hpp>
#include <adverb/runtime/internal/slow_call.hpp>
#include <adverb/runtime/log.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/rdma_devices.hpp>

#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>

#include "ibverbs_driver.hpp"
#include "open_device.hpp"

namespace adverb::detail {
namespace {

/// librdmacm loses its descriptors and its list of devices when it is unloaded. So it stays when a
/// plug-in that brought it in goes, and the next one finds it as it was.
[[gnu::constructor]] void keep_librdmacm_loaded() noexcept {
  ::dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

context_list open_contexts() {
  ibv_context** const contexts = rdma_get_devices(nullptr);
  return contexts != nullptr ? context_list{contexts, rdma_free_devices} : nullptr;
}

std::span<ibv_context* const> members_of(const context_list& contexts) noexcept {
  std::size_t count = 0;
  while (contexts && contexts.get()[count] != nullptr) ++count;
  return {contexts.get(), count};
}

bool lists(const context_list& contexts, const ibv_context* wanted) noexcept {
  return std::ranges::count(members_of(contexts), wanted) > 0;
}

/// librdmacm gives the same answer when it merely fails, as for want of a descriptor.
bool host_has_no_device() noexcept {
  int count = -1;
  if (ibv_device** const devices = ibv_get_device_list(&count)) {
    ibv_free_device_list(devices);
    return count == 0;
  }
  return false;
}

/// What a `device` handle keeps alive.
struct known_device : pinned {
  known_device(const ibv_context* its_name, std::shared_ptr<open_device> its_objects,
               std::shared_ptr<driver> its_driver) noexcept
      : listed(its_name), opened(std::move(its_objects)), control(std::move(its_driver)) {}
  ~known_device();

  const ibv_context* listed;            ///< librdmacm's context.
  std::shared_ptr<open_device> opened;  ///< Until the device is removed.
  std::shared_ptr<driver> control;
};

struct device_directory {
  static device_directory& instance() noexcept {
    static never_destroyed<device_directory> directory;
    static const fork_hook on_fork{callback<>::to<&device_directory::start_afresh>(&*directory)};
    return *directory;
  }

  void start_afresh() noexcept {
    // Another thread may have been changing them.
    std::construct_at(&mutex);
    std::construct_at(&devices);
    std::construct_at(&reported);
    contexts_are_inherited = true;
  }

  /// Whoever holds it may drop the last handle to a device.
  std::recursive_mutex mutex;
  std::map<const ibv_context*, std::weak_ptr<known_device>> devices;
  /// The names of the unusable devices that the log hook has heard of.
  std::set<std::string> reported;
  /// librdmacm keeps its contexts across `fork`, but the kernel lets only their opener write to
  /// them.
  bool contexts_are_inherited = false;
};

known_device::~known_device() {
  device_directory& directory = device_directory::instance();
  const std::scoped_lock lock{directory.mutex};
  const auto own = directory.devices.find(listed);
  if (own != directory.devices.end() && own->second.expired()) directory.devices.erase(own);
}

void report_unusable(const ibv_context* context, const error& reason) {
  device_directory& directory = device_directory::instance();
  {
    const std::scoped_lock lock{directory.mutex};
    if (!directory.reported.emplace(context->device->name).second) return;
  }
  log(reason.with_remedy("adverb passes this device over"));
}

device handle_for(const std::shared_ptr<known_device>& known) {
  return device{destroyed_off_reactor(std::shared_ptr<driver>{known, known->control.get()})};
}

}  // namespace

void note_use_of_librdmacm() noexcept { device_directory::instance(); }

result<device> device_for(ibv_context* context) {
  device_directory& directory = device_directory::instance();
  const std::scoped_lock lock{directory.mutex};
  if (const auto found = directory.devices.find(context); found != directory.devices.end()) {
    if (const auto known = found->second.lock()) return handle_for(known);
  }

  context_list present = open_contexts();
  if (!present && errno != ENODEV) return error::from_errno(errno, "list the RDMA devices");
  if (!present) {
    if (const result<void> room = shortage::check_descriptors("list the RDMA devices"); !room)
      return room.error();
  }
  // Only the caller's id keeps such a context open.
  if (!lists(present, context))
    return error{errc::device_failure}.with_cause("the device was removed, or can't be listed");
  auto opened = std::make_shared<open_device>(std::move(present));
  ibv_context* usable = context;
  if (directory.contexts_are_inherited) {
    usable = ibv_open_device(context->device);
    if (usable == nullptr) return error::from_errno(errno, "open").with_peer(context->device->name);
    opened->keep({usable, ibv_close_device});
  }
  result<std::shared_ptr<driver>> control = ibverbs_driver::open(usable, opened);
  if (!control) return control.error();
  const auto known =
      std::make_shared<known_device>(context, std::move(opened), std::move(*control));
  directory.devices[context] = known;
  return handle_for(known);
}

void release_removed_devices() noexcept try {
  device_directory& directory = device_directory::instance();
  const std::scoped_lock lock{directory.mutex};
  // Only this call makes librdmacm notice that a device has gone.
  const context_list present = open_contexts();
  if (!present && (directory.devices.empty() || !host_has_no_device())) return;
  for (auto next = directory.devices.begin(); next != directory.devices.end();) {
    const std::shared_ptr<known_device> known = next->second.lock();
    if (known && lists(present, next->first)) {
      known->opened->renew(present);
      ++next;
      continue;
    }
    next = directory.devices.erase(next);
    if (!known) continue;
    known->control->removed = true;
    if (!present && !known->control->host_reads_events)
      known->opened->sever_at_the_end(*known->control->context);
    known->opened.reset();
    known->control->events.publish({IBV_EVENT_DEVICE_FATAL, nullptr});
  }
} catch (const std::bad_alloc&) {
  // The next listing tries again.
  note_rare_state("no memory to look for removed devices");
}

result<std::vector<device>> list_rdma_devices() {
  release_removed_devices();
  std::vector<device> devices;
  const context_list contexts = open_contexts();
  if (!contexts && !host_has_no_device()) {
    if (const result<void> room = shortage::check_descriptors("list the RDMA devices"); !room)
      return room.error();
  }
  for (ibv_context* const context : members_of(contexts)) {
    result<device> found = device_for(context);
    if (found == errc::out_of_resources) return found.error();
    found ? devices.push_back(std::move(*found)) : report_unusable(context, found.error());
  }
  return devices;
}

}  // namespace adverb::detail
