#include "resolver.hpp"

#include <adverb/runtime/blocking.hpp>
#include <adverb/runtime/internal/shortage.hpp>

#include <netdb.h>

#include <cerrno>
#include <memory>
#include <string>

namespace adverb::detail {
namespace {

struct name_lookup {
  void run() {
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* first = nullptr;
    errno = 0;
    status = ::getaddrinfo(host.c_str(), port.c_str(), &hints, &first);
    if (status != 0) {
      // Without a descriptor for its files and sockets, it may say that there is no such name.
      const error last = error::from_errno(status == EAI_MEMORY ? ENOMEM : errno, "");
      room = last == errc::out_of_resources ? result<void>{last} : shortage::check_descriptors();
      return;
    }
    for (const addrinfo* next = first; next != nullptr; next = next->ai_next) {
      found.emplace_back(*next->ai_addr);
    }
    ::freeaddrinfo(first);
  }

  std::string host;
  std::string port;
  int status = 0;
  result<void> room;
  std::vector<socket_address> found;
};

}  // namespace

task<result<std::vector<socket_address>>> resolve(const address& where) {
  const result<socket_address> numeric = socket_address::parse(where.host(), where.port());
  if (numeric) co_return std::vector<socket_address>(1, *numeric);

  const auto lookup = std::make_shared<name_lookup>();
  lookup->host = where.host();
  lookup->port = std::to_string(where.port());
  auto job = run_on_pool([lookup] { lookup->run(); }, running_job::abandon);
  const result<void> ran = co_await job;
  if (!ran) co_return ran.error().with_cause("while looking the name up");
  if (!lookup->room) co_return lookup->room.error().with_cause("while looking the name up");
  if (lookup->status != 0) {
    co_return error{errc::name_not_found}.with_cause(::gai_strerror(lookup->status));
  }
  co_return std::move(lookup->found);
}

}  // namespace adverb::detail
