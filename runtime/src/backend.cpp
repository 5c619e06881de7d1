#include "backend.hpp"

#include <adverb/runtime/blocking.hpp>

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace adverb::detail {
namespace {

std::optional<backend_kind> demanded_by_environment() {
  const char* const value = std::getenv("ADVERB_BACKEND");
  const std::string_view name = value != nullptr ? value : "";
  for (const backend_kind kind : {backend_kind::io_uring, backend_kind::epoll}) {
    if (name == to_string(kind)) return kind;
  }
  if (name.empty()) return std::nullopt;
  throw exception{error{errc::invalid_argument, "start a reactor"}.with_cause(
      "ADVERB_BACKEND is {:?}, and must be io_uring or epoll", name)};
}

ssize_t call_kernel(const file_request& request) noexcept {
  const auto offset = static_cast<off_t>(request.offset);
  switch (request.action) {
    case file_request::verb::read:
      return ::pread(request.fd, request.bytes.data(), request.bytes.size(), offset);
    case file_request::verb::write:
      return ::pwrite(request.fd, request.bytes.data(), request.bytes.size(), offset);
    case file_request::verb::sync: break;
  }
  return ::fsync(request.fd);
}

}  // namespace

result<std::size_t> perform_blocking(file_request request) noexcept {
  for (;;) {
    const ssize_t count = call_kernel(request);
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) return error::from_errno(errno, "");
  }
}

task<result<std::size_t>> perform_on_pool(file_request request) {
  return run_blocking(&perform_blocking, request);
}

chosen_backend choose_backend(std::optional<backend_kind> demanded) {
  if (!demanded) demanded = demanded_by_environment();
  if (demanded == backend_kind::epoll) return {make_epoll_backend()};
  try {
    return {make_io_uring_backend()};
  } catch (const exception& refusal) {
    if (demanded) throw;
    return {make_epoll_backend(), refusal.error()};
  }
}

}  // namespace adverb::detail
