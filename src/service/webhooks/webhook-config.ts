/** Validates a push notification config. Errors never quote its values, because any of them may be secret. */
import { invalidField } from "../../core/errors.js";
import type { TaskPushNotificationConfig } from "../../gen/lf/a2a/v1/a2a.js";
import { isAllowed, type PushSettings } from "../../push/origins.js";
import { checkId, required } from "../requests.js";

const maxLength = 8192;

function checkLength(field: string, value: string): void {
  if (value.length > maxLength) throw invalidField(field, `is longer than ${maxLength} characters`);
}

function checkHeaderValue(field: string, value: string): void {
  checkLength(field, value);
  if (/[^ -~]/.test(value)) throw invalidField(field, "goes into a header, so it must be printable ASCII");
}

function checkUrl(field: string, text: string, settings: PushSettings): void {
  checkLength(field, required(field, text));
  // The URL parser would silently drop or reinterpret these characters, while another parser might not.
  if (/[\p{Cc}\s\\]/u.test(text) || !URL.canParse(text)) throw invalidField(field, "is not a URL");
  const url = new URL(text);
  if (url.username || url.password) throw invalidField(field, "must hold no credentials; use `authentication`");
  if (!isAllowed(settings, url)) throw invalidField(field, "is not at an origin that this server's push.allow lists");
}

/** `path` is where the config is in its request. */
export function checkConfig(path: string, config: TaskPushNotificationConfig, settings: PushSettings): void {
  const { id, url, token, authentication } = config;
  checkId(`${path}id`, id);
  checkUrl(`${path}url`, url, settings);
  checkHeaderValue(`${path}token`, token);
  if (!authentication) return;
  if (!/^[\w!#$%&'*+.^`|~-]{1,64}$/.test(authentication.scheme))
    throw invalidField(`${path}authentication.scheme`, 'must be an HTTP authentication scheme, such as "Bearer"');
  checkHeaderValue(`${path}authentication.credentials`, authentication.credentials);
}
