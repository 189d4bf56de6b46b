# The full image has a compiler, in case a dependency has no prebuilt binary for this platform.
FROM node:24 AS build
WORKDIR /app
COPY . .
RUN if [ -f package-lock.json ]; then npm ci --omit=dev; else npm install --omit=dev; fi

FROM node:24-slim
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app .
# The code belongs to root. The server may write only here, where a SQLite store and its keys go.
RUN install -d -o 1000 -g 1000 -m 700 data
# This is the image's user "node". Kubernetes can check runAsNonRoot only against a number.
USER 1000:1000
EXPOSE 8443 50051
# Node is the first process, so SIGTERM reaches it and it drains. Mount a warden.yaml that listens on 0.0.0.0.
ENTRYPOINT ["node", "node_modules/a2a-warden/dist/cli/main.js"]
CMD ["serve"]
