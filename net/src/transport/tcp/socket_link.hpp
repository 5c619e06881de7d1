#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/verbs/internal/byte_link.hpp>

#include <memory>

namespace adverb::detail {

std::unique_ptr<byte_link> make_socket_link(file_descriptor&& connected_socket);

}  // namespace adverb::detail
