#pragma once

// Addresses, listening and connecting.

#include <adverb/net/address.hpp>
#include <adverb/net/channel.hpp>
#include <adverb/net/channel_listener.hpp>
#include <adverb/net/connect.hpp>
#include <adverb/net/connection_request.hpp>
#include <adverb/net/listener.hpp>
