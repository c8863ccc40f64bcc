FROM node:20-bookworm-slim AS build
WORKDIR /opt/upsink
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:20-bookworm-slim
WORKDIR /opt/upsink
COPY --from=build /opt/upsink/package.json ./
COPY --from=build /opt/upsink/node_modules node_modules
COPY --from=build /opt/upsink/dist dist
RUN install -d -o node -g node /var/lib/upsink
USER node
EXPOSE 7878
ENTRYPOINT ["node", "/opt/upsink/dist/src/cli/main.js"]
CMD ["run", "-c", "/etc/upsink/upsink.yaml"]
