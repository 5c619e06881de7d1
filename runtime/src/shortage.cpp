#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/internal/shortage.hpp>

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <optional>

namespace adverb::detail {
namespace {

struct limit_description {
  std::string_view counts;
  std::string_view name;
  std::string_view remedy;
  std::optional<int> process_limit = {};
  std::string_view unit = {};
};

constexpr limit_description description_of(resource lacking) noexcept {
  constexpr std::string_view more_files =
      "raise it with `ulimit -n`, or with LimitNOFILE= under systemd";
  switch (lacking) {
    case resource::unnamed: break;
    case resource::memory:
      return {"memory", "RLIMIT_AS, RLIMIT_DATA or the host's own",
              "use less, or raise it with `ulimit -v` or `ulimit -d`"};
    case resource::address_space:
      return {"address space", "RLIMIT_AS",
              "raise it with `ulimit -v`, or with LimitAS= under systemd", RLIMIT_AS, " bytes"};
    case resource::mappings: return {"memory mappings", "vm.max_map_count", "raise it with sysctl"};
    case resource::locked_memory:
      return {"lockable memory", "RLIMIT_MEMLOCK",
              "raise it with `ulimit -l`, or with LimitMEMLOCK= under systemd", RLIMIT_MEMLOCK,
              " bytes"};
    case resource::descriptors: return {"open files", "RLIMIT_NOFILE", more_files, RLIMIT_NOFILE};
    case resource::system_files:
      return {"the host's open files", "fs.file-max", "raise it with sysctl"};
    case resource::descriptors_in_flight:
      return {"a user's descriptors in flight over Unix sockets", "RLIMIT_NOFILE", more_files,
              RLIMIT_NOFILE};
    case resource::file_size:
      return {"a file's size", "RLIMIT_FSIZE or the file system's own",
              "raise it with `ulimit -f`, or with LimitFSIZE= under systemd"};
    case resource::threads:
      return {"threads", "RLIMIT_NPROC, the cgroup's pids.max or RLIMIT_AS for their stacks",
              "raise it with `ulimit -u` or `ulimit -v`, or with TasksMax= under systemd"};
    case resource::epoll_watches:
      return {"a user's epoll watches", "fs.epoll.max_user_watches", "raise it with sysctl"};
    case resource::ports:
      return {"ephemeral ports", "net.ipv4.ip_local_port_range",
              "widen it with sysctl, or keep connections open for longer"};
    case resource::socket_buffers:
      return {"socket buffers",
              "net.ipv4.tcp_mem, net.core.optmem_max or a neighbour table's "
              "gc_thresh3",
              "raise it with sysctl"};
    case resource::device_objects:
      return {"the device's objects", "max_qp, max_cq, max_mr, max_pd or the cgroup's rdma.max",
              "use fewer connections and regions: `rdma resource` counts them, and "
              "`ibv_devinfo -v` gives the maximums"};
    case resource::handshakes:
      return {"peers that have connected and sent no greeting", "which is fixed",
              "find them with `ss`"};
  }
  return {};
}

std::optional<rlim_t> value_of(int process_limit) noexcept {
  rlimit limit{};
  if (::getrlimit(process_limit, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  return limit.rlim_cur;
}

std::string limit_sentence(const limit_description& limit, std::string_view state) {
  return fmt::format("the limit on {}, {}, is {}", limit.counts, limit.name, state);
}

/// 0 if it can't be read.
std::size_t mapped_bytes() noexcept {
  const file_descriptor file{::open("/proc/self/statm", O_RDONLY | O_CLOEXEC)};
  std::array<char, 32> text{};
  std::size_t pages = 0;
  if (::read(file.get(), text.data(), text.size()) > 0) {
    std::from_chars(text.begin(), text.end(), pages);
  }
  return pages * static_cast<std::size_t>(::getpagesize());
}

bool can_map_a_page() noexcept {
  void* const page = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return page != MAP_FAILED && ::munmap(page, 1) == 0;
}

/// CAP_IPC_LOCK lifts the limit, but only in the host's own user namespace.
bool locked_memory_is_limited() noexcept {
  constexpr ino_t first_user_namespace = 0xeffffffd;
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> sets{};
  struct stat users{};
  const bool exempt = ::syscall(SYS_capget, &header, sets.data()) == 0 &&
                      (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0 &&
                      ::stat("/proc/self/ns/user", &users) == 0 &&
                      users.st_ino == first_user_namespace;
  return !exempt && value_of(RLIMIT_MEMLOCK);
}

}  // namespace

error shortage::of(resource lacking, literal operation, int number) noexcept {
  error failure{errc::out_of_resources, operation};
  failure.lacking_ = lacking;
  failure.system_code_ = number;
  return failure;
}

error shortage::from_mmap(int number, literal operation, std::size_t bytes) noexcept {
  // After `mlockall`, every mapping is locked.
  if (number == EAGAIN) return of(resource::locked_memory, operation, number);
  if (number != ENOMEM) return error::from_errno(number, operation);
  const std::optional<rlim_t> most = value_of(RLIMIT_AS);
  const auto page = static_cast<std::size_t>(::getpagesize());
  if (most && (bytes > *most || mapped_bytes() + page > *most - bytes)) {
    return of(resource::address_space, operation, number);
  }
  return of(can_map_a_page() ? resource::memory : resource::mappings, operation, number);
}

error shortage::from_device(int number, literal operation) noexcept {
  // Drivers give the first two at a maximum of their own, and the RDMA cgroup gives the third.
  if (number == ENOMEM || number == ENOSPC || number == EAGAIN) {
    return of(resource::device_objects, operation, number);
  }
  return error::from_errno(number, operation);
}

error shortage::from_pinning(int number, literal operation) noexcept {
  if ((number == ENOMEM || number == EPERM) && locked_memory_is_limited()) {
    return of(resource::locked_memory, operation, number);
  }
  return from_device(number, operation);
}

result<void> shortage::check_descriptors(literal operation) noexcept {
  // As many as such a call has open at once.
  std::array<file_descriptor, 3> probes;
  for (file_descriptor& probe : probes) {
    probe = file_descriptor{::eventfd(0, EFD_CLOEXEC)};
    if (!probe) return error::from_errno(errno, operation);
  }
  return {};
}

error shortage::at_listener(resource lacking) {
  const limit_description limit = description_of(lacking);
  const error failure{errc::out_of_resources};
  if (limit.name.empty()) return failure.with_cause("the listener has reached a limit");
  return failure.with_cause("at the listener, " + limit_sentence(limit, "reached"))
      .with_remedy(fmt::format("there, {}", limit.remedy));
}

std::string shortage::cause(resource lacking) {
  const limit_description limit = description_of(lacking);
  if (limit.name.empty()) return {};
  const std::optional<rlim_t> value =
      limit.process_limit ? value_of(*limit.process_limit) : std::nullopt;
  return limit_sentence(limit, value ? fmt::format("{}{}", *value, limit.unit) : "reached");
}

std::string_view shortage::remedy(resource lacking) noexcept {
  return description_of(lacking).remedy;
}

}  // namespace adverb::detail
