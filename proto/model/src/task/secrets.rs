//! Takes the values of secrets out of what is shown to readers.

use mesolith_wire::v1;

/// Clears the secrets in an executor's environment and container.
pub fn conceal_executor(info: &mut v1::ExecutorInfo) {
    info.command.iter_mut().for_each(conceal_command);
    info.container.as_deref_mut().into_iter().for_each(conceal_container);
}

pub(super) fn conceal_task(task: &mut v1::Task) {
    task.health_check.iter_mut().flat_map(|check| &mut check.command).for_each(conceal_command);
    task.container.iter_mut().for_each(conceal_container);
}

fn conceal_command(command: &mut v1::CommandInfo) {
    let variables = command.environment.iter_mut().flat_map(|own| &mut own.variables);
    variables.flat_map(|own| &mut own.secret).for_each(|secret| secret.value = None);
}

fn conceal_container(container: &mut v1::ContainerInfo) {
    container.mesos.iter_mut().flat_map(|own| &mut own.image).for_each(conceal_image);
    for volume in &mut container.volumes {
        volume.image.iter_mut().for_each(conceal_image);
        let Some(source) = &mut volume.source else { continue };
        let csi = source.csi_volume.iter_mut().flat_map(|own| &mut own.static_provisioning);
        let of_csi =
            csi.flat_map(|own| own.node_stage_secrets.values_mut().chain(own.node_publish_secrets.values_mut()));
        of_csi.chain(&mut source.secret).for_each(|secret| secret.value = None);
    }
}

fn conceal_image(image: &mut v1::Image) {
    let Some(docker) = &mut image.docker else { return };
    docker.config.iter_mut().for_each(|secret| secret.value = None);
    docker.credential.iter_mut().for_each(|credential| credential.secret = None);
}
