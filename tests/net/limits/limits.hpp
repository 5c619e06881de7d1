#pragma once

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/channel_pair.hpp"
#include "support/process.hpp"

namespace adverb::test {

inline task<running_server> start_echo_server(const std::string& at, std::string_view mode = "") {
  return await_listening(process{fmt::format("adverb-test-echo-server {} {}", at, mode)});
}

/// The address under test and, if it has a host, the same without its scheme.
inline std::vector<std::string> addresses_under_test() {
  const std::string at = address_under_test();
  if (at.starts_with("shm://")) return {at};
  return {at, at.substr(at.find("://") + 3)};
}

/// The abstract Unix socket behind `shm://NAME`.
class shm_socket_name {
 public:
  explicit shm_socket_name(std::string_view name) {
    const std::string path = fmt::format("adverb/{}/{}", ::geteuid(), name);
    path.copy(&native_.sun_path[1], path.size());
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size());
  }

  /// Calls `bind` or `connect`.
  void use(decltype(::connect) call, const file_descriptor& socket) const {
    REQUIRE(call(socket.get(), reinterpret_cast<const sockaddr*>(&native_), size_) == 0);
  }

 private:
  sockaddr_un native_{.sun_family = AF_UNIX};
  socklen_t size_;
};

/// Sets the soft limit of a process, or with 0 of this one.
inline void set_limit(pid_t id, decltype(RLIMIT_AS) which, rlim_t value) {
  rlimit limit{};
  REQUIRE(::prlimit(id, which, nullptr, &limit) == 0);
  limit.rlim_cur = value;
  REQUIRE(::prlimit(id, which, &limit, nullptr) == 0);
}

inline std::size_t descriptors_of(const process& program) {
  const std::filesystem::directory_iterator listing{fmt::format("/proc/{}/fd", program.id())};
  return static_cast<std::size_t>(std::distance(begin(listing), end(listing)));
}

inline std::size_t lines_with(const std::string& text, std::string_view part) {
  std::istringstream lines{text};
  std::size_t count = 0;
  for (std::string line; std::getline(lines, line);) {
    if (line.find(part) != std::string::npos) ++count;
  }
  return count;
}

/// Ends the case unless `outcome` is `out_of_resources` and mentions `limit`.
template <class T>
void must_lack(const result<T>& outcome, std::string_view limit) {
  const std::string said = outcome ? "success" : outcome.error().message();
  REQUIRE_MESSAGE(outcome == errc::out_of_resources, said);
  REQUIRE_MESSAGE(said.find(limit) != std::string::npos, said);
}

/// Runs `body` in a child, where only a failed `must` or REQUIRE counts.
inline void check_in_child(const std::function<void()>& body) {
  constexpr int cannot_isolate = 77;
  const child_outcome child = run_in_child(body);
  if (child.exit_code == cannot_isolate) return skip("this user may not make namespaces");
  CAPTURE(child.errors);
  CHECK(child.exit_code == 0);
}

inline void write_file(const std::string& path, std::string_view text) {
  std::ofstream file{path};
  REQUIRE_MESSAGE((file << text << std::flush).good(), path);
}

/// For a child: gives it these namespaces to itself, and all rights in them.
inline void isolate(int namespaces) {
  if (::unshare(namespaces) == 0) return;
  const std::string user = fmt::format("0 {} 1", ::geteuid());
  const std::string group = fmt::format("0 {} 1", ::getegid());
  if (::unshare(CLONE_NEWUSER | namespaces) != 0) ::_exit(77);
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", user);
  write_file("/proc/self/gid_map", group);
}

/// For a child: an empty /etc of its own, in which only /etc/hosts resolves names.
inline void isolate_names() {
  isolate(CLONE_NEWNS);
  REQUIRE(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
  REQUIRE(::mount("tmpfs", "/etc", "tmpfs", 0, nullptr) == 0);
  write_file("/etc/nsswitch.conf", "hosts: files\n");
  write_file("/etc/host.conf", "multi on\n");
  write_file("/etc/hosts", "");
}

}  // namespace adverb::test
