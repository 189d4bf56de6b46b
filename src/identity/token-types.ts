/** Names an OAuth access token in a token exchange (RFC 8693, section 3). */
export const accessTokenType = "urn:ietf:params:oauth:token-type:access_token";
