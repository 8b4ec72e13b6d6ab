# Chorus with an environment of your own. From the folder that holds my_env.py:
#   docker build --platform=linux/amd64 -t my-run .
#   chorus k8s --imports=my_env.py --env=MyEnv-v0 --image=my-run --num_actors=8
ARG BASE=chorus
FROM ${BASE}

# If it needs packages:
#   USER root
#   RUN pip install PACKAGE
#   USER 10001:10001

COPY --chown=10001:10001 my_env.py /app/
